"""A chosen run as an MLflow model, and predicting with one."""
