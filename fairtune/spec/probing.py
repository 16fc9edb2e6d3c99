# BRIDGE: import these from fairtune.spec.runs, and delete this file.
from fairtune.spec.runs import may_draw_same_start, may_share_starts, most_in_pack

__all__ = ["may_draw_same_start", "may_share_starts", "most_in_pack"]
