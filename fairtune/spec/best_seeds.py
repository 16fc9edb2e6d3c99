# BRIDGE: import these from fairtune.spec.model, and delete this file.
from fairtune.spec.model import count_of_best, keys_judged_apart

__all__ = ["count_of_best", "keys_judged_apart"]
