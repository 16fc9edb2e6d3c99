"""What to run next: trials from Optuna, repeated over seeds and grouped into packs."""
