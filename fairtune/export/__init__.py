"""Writing an answer out: its model as an MLflow model, its report, and its marks in MLflow."""
