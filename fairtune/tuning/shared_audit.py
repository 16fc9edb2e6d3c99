# BRIDGE: import these from fairtune.spec.resume, and delete this file.
from fairtune.spec.resume import check_reweighting

__all__ = ["check_reweighting"]
