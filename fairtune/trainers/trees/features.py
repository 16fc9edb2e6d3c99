"""Moved."""

# BRIDGE
from fairtune.model.trees import categorical_columns, tree_matrix

__all__ = ["categorical_columns", "tree_matrix"]
