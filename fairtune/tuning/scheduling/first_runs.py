"""Ending a sweep whose first runs all fail alike, before it spends days on the same fault."""

import re
from collections.abc import Iterable

from fairtune.store.runs import FAILED, StoredRun

_RUNS_WATCHED = 6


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
