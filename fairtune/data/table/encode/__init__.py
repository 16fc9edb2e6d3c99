"""Columns as a model's features, in training and in prediction."""
