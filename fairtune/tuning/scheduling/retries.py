"""What to try next with a pack that gave no result, so that only the run at fault fails."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from fairtune.tuning.scheduling.packs import Pack

_MOST_DEATHS = 3
_MOST_NODES_LOST = 10


class Cause(Enum):
    """Why an attempt at a pack gave no result. It decides how the pack is retried."""

    RAISED = auto()
    HUNG = auto()
    OUT_OF_MEMORY = auto()
    OUT_OF_SHARED_GPU_MEMORY = auto()
    WORKER_DIED = auto()
    NODE_LOST = auto()


@dataclass(frozen=True)
class Fault:
    """What ended an attempt at a whole pack."""

    cause: Cause
    error: str
    """What the runs' rows say if the pack isn't tried again."""


def retries(pack: Pack, cause: Cause) -> list[Pack]:
    """The packs to try in place of one that gave no result, or none if its runs have failed.

    A pack with the same runs as before finds its checkpoint.
    """
    is_alone = len(pack.runs) == 1
    if cause is Cause.NODE_LOST:
        lost = pack.nodes_lost + 1
        return [replace(pack, nodes_lost=lost)] if lost < _MOST_NODES_LOST else []
    if cause is Cause.WORKER_DIED:
        # One death may be chance. A second points to a member, or to the kernel's memory killer.
        if pack.deaths and not is_alone:
            return replace(pack, deaths=1).halved()
        return [replace(pack, deaths=pack.deaths + 1)] if pack.deaths + 1 < _MOST_DEATHS else []
    if cause is Cause.OUT_OF_SHARED_GPU_MEMORY and is_alone and not pack.needs_whole_gpu:
        return [replace(pack, needs_whole_gpu=True)]
    if is_alone:
        return []
    return pack.split(1) if cause in (Cause.RAISED, Cause.HUNG) else pack.halved()
