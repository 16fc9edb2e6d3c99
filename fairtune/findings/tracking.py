"""The findings about what reaches MLflow."""
