"""Ending a sweep whose first runs all fail alike, before it spends days on the same fault."""

import re
from collections.abc import Iterable

from fairtune.errors import FairtuneError
from fairtune.store.rows import FAILED, Row

_RUNS_WATCHED = 6


class FirstRuns:
    """The first to start, not to end: failures are quick, and would outrun a slow success."""

    def __init__(self) -> None:
        self._errors: dict[str, str | None] = {}
        self._is_watching = True

    def look_away(self) -> None:
        self._is_watching = False

    def start(self, run_ids: Iterable[str]) -> None:
        if self._is_watching and len(self._errors) < _RUNS_WATCHED:
            self._errors = dict.fromkeys(run_ids) | self._errors

    def end(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row["status"] != FAILED:
                self.look_away()
            elif self._is_watching and (
                row["run_id"] in self._errors or len(self._errors) < _RUNS_WATCHED
            ):
                self._errors[row["run_id"]] = row["error"]

    def check(self) -> None:
        errors = [error for error in self._errors.values() if error]
        if not self._is_watching or len(errors) < max(len(self._errors), _RUNS_WATCHED):
            return
        if len({re.sub(r"[\d.]+", "0", error) for error in errors}) > 1:
            self.look_away()
            return
        raise FairtuneError(
            f"the first {len(errors)} runs all failed alike, so the sweep stops: {errors[0]}\n"
            "Mend that and add --retry-failed, or run the same command again to try the rest"
        )
