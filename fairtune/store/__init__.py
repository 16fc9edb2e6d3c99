"""A sweep's results on disk: the only truth, from which Optuna and MLflow are rebuilt."""
