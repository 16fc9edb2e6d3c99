"""A worker's reports of how far its pack has come, and of its runs' latest figures."""

import time
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import NamedTuple

from fairtune.metrics import Metrics
from fairtune.store.details import Row, figures_of

_SECONDS_BETWEEN_REPORTS = 2.0


class EpochReport(NamedTuple):
    """Where a pack stands. What its trainer hasn't told is None."""

    epoch: int | None
    epochs: int | None
    seconds_left: float | None
    curves: dict[int, list[Row]]
    """The epochs since the last report, by the run's place in the pack."""


Tell = Callable[[EpochReport], None]
"""Takes a report to the dispatcher."""


class EpochReporter:
    """Hears a job's epochs, and reports now and then. A quick pack reports nothing."""

    def __init__(self, runs: int, tell: Tell, clock: Callable[[], float] = time.monotonic) -> None:
        self._runs = runs
        self._tell = tell
        self._clock = clock
        self._epoch: int | None = None
        self._epochs: int | None = None
        self._heard_at = clock()
        self._first = 0, self._heard_at
        """The first epoch of this count, and when it ended."""
        self._due = self._heard_at + _SECONDS_BETWEEN_REPORTS
        self._unsent: list[tuple[int, Sequence[Metrics]]] = []

    def expect_epochs(self, epochs: int) -> None:
        """A job's `expect_epochs`, which begins a new count."""
        self._epoch, self._heard_at = None, self._clock()
        self._epochs = int(epochs) if isinstance(epochs, Integral) else None
        self._report_if_due(None)

    def on_epoch(self, epoch: int, figures: Sequence[Metrics]) -> None:
        """A job's `on_epoch`. What a user's trainer gets wrong here is left out of the reports."""
        if not isinstance(epoch, Integral):
            return
        epoch, now = int(epoch), self._clock()
        if self._epoch is None or epoch <= self._epoch:
            # A resumed run's earlier epochs took none of this time.
            self._first, pace = (epoch, now), now - self._heard_at
        else:
            # Without the first epoch, which also pays for setting up.
            pace = (now - self._first[1]) / (epoch - self._first[0])
        self._epoch, self._heard_at = epoch, now
        if self._epochs is not None and epoch > self._epochs:
            self._epochs = None
        # The last epoch's step is left to the final figures.
        if epoch != self._epochs and isinstance(figures, Sequence) and len(figures) == self._runs:
            self._unsent.append((epoch, figures))
        self._report_if_due(None if self._epochs is None else pace * (self._epochs - epoch))

    def _report_if_due(self, seconds_left: float | None) -> None:
        if self._heard_at < self._due:
            return
        self._due = self._heard_at + _SECONDS_BETWEEN_REPORTS
        curves: dict[int, list[Row]] = {}
        for epoch, by_place in self._unsent:
            for place, figures in enumerate(by_place):
                if numbers := _curve_figures(figures):
                    curves.setdefault(place, []).append({"epoch": epoch, **numbers})
        self._unsent = []
        self._tell(EpochReport(self._epoch, self._epochs, seconds_left, curves))


def _curve_figures(figures: object) -> dict[str, float]:
    given = figures.items() if isinstance(figures, Mapping) else ()
    return figures_of({str(name): float(x) for name, x in given if isinstance(x, Real)})
