"""Moved."""

# BRIDGE
from fairtune.model.model_file import RULE_KEY

__all__ = ["RULE_KEY"]
