"""What to try next with a pack that gave no result, so that only a culprit fails."""

from dataclasses import replace
from enum import Enum, auto

from fairtune.scheduling.packs import Pack

_MOST_DEATHS = 3
_MOST_NODES_LOST = 10


class Setback(Enum):
    RAISED = auto()
    HUNG = auto()
    OUT_OF_MEMORY = auto()
    OUT_OF_SHARED_GPU_MEMORY = auto()
    WORKER_DIED = auto()
    NODE_LOST = auto()


def retries(pack: Pack, setback: Setback) -> list[Pack]:
    """No pack at all where the runs have failed. The same runs again find their checkpoint."""
    is_alone = len(pack.runs) == 1
    if setback is Setback.NODE_LOST:
        lost = pack.nodes_lost + 1
        return [replace(pack, nodes_lost=lost)] if lost < _MOST_NODES_LOST else []
    if setback is Setback.WORKER_DIED:
        # One death may be chance. A second points to a member, or to the kernel's memory killer.
        if pack.deaths and not is_alone:
            return replace(pack, deaths=1).halved()
        return [replace(pack, deaths=pack.deaths + 1)] if pack.deaths + 1 < _MOST_DEATHS else []
    if setback is Setback.OUT_OF_SHARED_GPU_MEMORY and is_alone:
        return [replace(pack, needs_whole_gpu=True)]
    if is_alone:
        return []
    return pack.split(1) if setback in (Setback.RAISED, Setback.HUNG) else pack.halved()
