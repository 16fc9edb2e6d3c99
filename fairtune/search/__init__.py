"""Which settings to try next: a study's trials from its sampler, each repeated over seeds."""
