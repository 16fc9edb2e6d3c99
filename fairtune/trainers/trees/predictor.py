"""Moved."""

# BRIDGE
from fairtune.model.trees import TreesPredictor

__all__ = ["TreesPredictor"]
