"""The driver's account of a pack in training, from its worker's reports."""

import time
from collections.abc import Sequence

from fairtune.store.details import Row
from fairtune.store.in_training import GrowingCurve, RunningPack
from fairtune.store.runs import RunResult
from fairtune.tuning.scheduling.epoch_reporter import EpochReport
from fairtune.tuning.scheduling.packs import Pack
from fairtune.tuning.search.study import Request

_IN_TRAINING = RunResult(status="running")


class Activity:
    """One attempt's standing, and the epochs of its runs that nobody has been shown yet."""

    def __init__(self, pack: Pack, requests: Sequence[Request]) -> None:
        """`requests` has one for each run, or none if the pack trains a shared model."""
        self._requests = requests
        self._unshown: dict[int, list[Row]] = {}
        self.standing = RunningPack(
            study=pack.study.name,
            trials=tuple(request.trial for request in requests),
            seed=pack.first.seed,
            started=time.time(),
        )

    def hear(self, report: EpochReport) -> None:
        """Take the worker's latest report."""
        # From this node's clock, which may differ from the worker's.
        end = None if report.seconds_left is None else time.time() + report.seconds_left
        self.standing = self.standing.model_copy(
            update={"epoch": report.epoch, "epochs": report.epochs, "expected_end": end}
        )
        for place, epochs in report.curves.items() if self._requests else ():
            self._unshown.setdefault(place, []).extend(epochs)

    def take_curves(self) -> list[GrowingCurve]:
        """The epochs that have come since the last call."""
        unshown, self._unshown = self._unshown, {}
        return [
            GrowingCurve(self._requests[place].filled(_IN_TRAINING), self.standing.started, epochs)
            for place, epochs in unshown.items()
        ]
