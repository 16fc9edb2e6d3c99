"""Predicting with an exported model."""
