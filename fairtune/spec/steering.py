# BRIDGE: import these from fairtune.spec.model, and delete this file.
from fairtune.spec.model import is_set_by_rules, quality_of_scores, uses_labels

__all__ = ["is_set_by_rules", "quality_of_scores", "uses_labels"]
