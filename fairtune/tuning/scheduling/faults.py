"""What to do about failures.

A pack that gave no result is tried again in parts, so that only the run at fault fails. A sweep
whose first runs all fail alike ends, before it spends days on the same fault.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

from fairtune.store.runs import FAILED, StoredRun
from fairtune.tuning.scheduling.packs import Pack

_MOST_DEATHS = 3
_MOST_NODES_LOST = 10

_RUNS_WATCHED = 6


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
    """The runs' stored error, if the pack isn't tried again."""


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


class FirstRuns:
    """Watches the errors of a new sweep's first runs, until any run doesn't fail.

    They are the first to start, not to end: failures are quick, and would outrun a slow success.
    """

    def __init__(self, is_new_sweep: bool) -> None:
        self._errors: dict[str, str | None] = {}
        self._is_watching = is_new_sweep

    def on_start(self, run_ids: Iterable[str]) -> None:
        """Note the runs of a pack that is handed out."""
        if self._is_watching and len(self._errors) < _RUNS_WATCHED:
            self._errors = dict.fromkeys(run_ids) | self._errors

    def on_ended(self, runs: Iterable[StoredRun]) -> None:
        """Note how runs have ended."""
        for run in runs:
            if run.status != FAILED:
                self._is_watching = False
            elif self._is_watching and (
                run.run_id in self._errors or len(self._errors) < _RUNS_WATCHED
            ):
                self._errors[run.run_id] = run.error

    def common_failure(self) -> str | None:
        """A message for the user, if all the first runs failed alike but for numbers."""
        errors = [error for error in self._errors.values() if error]
        if not self._is_watching or len(errors) < max(len(self._errors), _RUNS_WATCHED):
            return None
        if len({re.sub(r"[\d.]+", "0", error) for error in errors}) > 1:
            self._is_watching = False
            return None
        return (
            f"the first {len(errors)} runs all failed alike, so the sweep stops: {errors[0]}\n"
            "Mend that and add --retry-failed, or run the same command again to try the rest"
        )
