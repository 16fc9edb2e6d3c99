"""Moved."""

# BRIDGE
from fairtune.model.rule import Chances, Rule, chances_in, has_rule, model_id, true_groups

__all__ = ["Chances", "Rule", "chances_in", "has_rule", "model_id", "true_groups"]
