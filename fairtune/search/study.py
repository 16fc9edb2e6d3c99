"""One study's search: which of its runs are stored, out, or still to be asked for."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass

from fairtune.metrics import mean_over_seeds
from fairtune.search.samplers import make_sampler
from fairtune.spec.model import Point, StudySpec
from fairtune.spec.runs import RunSpec
from fairtune.store.rows import COMPLETE, Row, metrics_of, param_column

# An adaptive sampler gets at least this many rounds of results, however wide packs could be.
_MIN_ROUNDS = 4


@dataclass(frozen=True)
class Request:
    """One row to fill."""

    study: StudySpec
    trial: int
    run: RunSpec


def point_of(study: StudySpec, row: Row) -> Point:
    return {key: each.as_written(row[param_column(key)]) for key, each in study.space.items()}


class StudySearch:
    def __init__(
        self, study: StudySpec, stored: Iterable[Row], slots: int, retry_failed: bool = False
    ) -> None:
        self.study = study
        by_trial: dict[int, list[Row]] = defaultdict(list)
        for row in stored:
            by_trial[row["trial"]].append(row)
        self._sampler = make_sampler(study, len(by_trial))
        self._unfinished: dict[int, dict[int, Row]] = {}
        self._interrupted: deque[tuple[int, Point]] = deque()
        self._unasked = deque(number for number in range(study.trials) if number not in by_trial)
        self._trials_at_once = self._batch_size(slots)
        self._max_out = slots * self._trials_at_once
        self._asked = 0
        self._out = 0
        self.runs_left = len(self._unasked) * len(study.seeds)
        for number, rows in sorted(by_trial.items()):
            kept = [row for row in rows if row["status"] == COMPLETE or not retry_failed]
            self._restore(number, point_of(study, rows[0]), kept)

    @property
    def has_more(self) -> bool:
        return bool(self._interrupted or self._unasked)

    @property
    def can_ask(self) -> bool:
        """An adaptive study holds back what couldn't start yet, to suggest it on more results."""
        return self.has_more and not (self._sampler.learns and self._out >= self._max_out)

    @property
    def turn(self) -> tuple[int, int]:
        """Lowest goes first. Adaptive studies take turns, to hear results between their asks."""
        return (self._out, self._asked) if self._sampler.learns else (0, 0)

    def ask(self) -> list[Request]:
        """The missing runs of about one pack's worth of trials."""
        trials: list[tuple[int, Point]] = []
        while self.has_more and len(trials) < self._trials_at_once:
            if self._interrupted:
                trials.append(self._interrupted.popleft())
            else:
                number = self._unasked.popleft()
                self._unfinished[number] = {}
                trials.append((number, self._sampler.ask(number)))
        requests = [
            Request(self.study, number, RunSpec.of(self.study, point, seed))
            for number, point in trials
            for seed in self.study.seeds
            if seed not in self._unfinished[number]
        ]
        self._asked += len(trials)
        self._out += len(requests)
        return requests

    def record(self, row: Row) -> list[Row] | None:
        """Returns the trial's rows if this was its last seed."""
        self._out -= 1
        self.runs_left -= 1
        self._unfinished[row["trial"]][row["seed"]] = row
        return self._tell_if_finished(row["trial"])

    def _restore(self, number: int, point: Point, rows: list[Row]) -> None:
        self._sampler.restore(number, point)
        self._unfinished[number] = {row["seed"]: row for row in rows}
        if self._tell_if_finished(number) is None:
            self._interrupted.append((number, point))
            self.runs_left += len(self.study.seeds) - len(rows)

    def _tell_if_finished(self, number: int) -> list[Row] | None:
        if len(self._unfinished[number]) < len(self.study.seeds):
            return None
        rows = [row for _, row in sorted(self._unfinished.pop(number).items())]
        val = None
        if all(row["status"] == COMPLETE for row in rows):
            seeds = [metrics_of(row, "val") for row in rows]
            val = {name: mean_over_seeds(each.get(name) for each in seeds) for name in seeds[0]}
        self._sampler.tell(number, val)
        return rows

    def _batch_size(self, slots: int) -> int:
        """As many trials as a pack holds, unless that would leave slots idle."""
        size = min(self.study.max_pack, math.ceil(self.study.runs / slots))
        if self._sampler.learns:
            return min(size, math.ceil(self.study.trials / _MIN_ROUNDS))
        return size
