"""Which settings to try next: a study's trials from its sampler, each repeated over seeds."""

import warnings

# Optuna imports tqdm, which in a notebook asks for widgets that fairtune doesn't use.
warnings.filterwarnings("ignore", "IProgress not found")
