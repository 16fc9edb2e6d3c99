"""One study's search: which of its runs are stored, out, or still to be asked for."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from fairtune.metrics import mean_over_seeds
from fairtune.spec.model import Point, StudySpec
from fairtune.spec.runs import RunSpec, most_in_pack
from fairtune.store.runs import STOPPED, RunResult, StoredRun, param_name
from fairtune.tuning.search.samplers import GivenPoints, make_sampler

# An adaptive sampler gets at least this many rounds of results, however wide packs could be.
_MIN_ROUNDS = 4


@dataclass(frozen=True)
class Request:
    """A run that a trial asks for."""

    study: StudySpec
    trial: int
    run: RunSpec
    is_judged: bool = False
    """Under early stopping a trial's first seed runs ahead, and decides for the others."""

    def filled(self, result: RunResult) -> StoredRun:
        """The run to store for a result, which may be that of an equal run."""
        return StoredRun.of(
            result,
            study=self.study.name,
            trial=self.trial,
            seed=self.run.seed,
            run_id=self.run.id,
            trainer=self.run.trainer.name,
            deployable=self.run.params.is_deployable(),
            params={param_name(key): value for key, value in self.run.settings.items()},
            rungs=None,
        )


class StudySearch:
    """One study's progress: `ask` gives the runs to train next, and `record` takes them back."""

    def __init__(
        self,
        study: StudySpec,
        stored: Iterable[StoredRun],
        slots: int,
        retry_failed: bool = False,
        begun: Mapping[int, Point] = {},
    ) -> None:
        """`begun` has the trials that an earlier launch was training when it ended."""
        self.study = study
        by_trial: dict[int, list[StoredRun]] = defaultdict(list)
        for run in stored:
            by_trial[run.trial].append(run)
        points = {number: point for number, point in begun.items() if number < study.trials}
        points |= {number: runs[0].point_in(study) for number, runs in by_trial.items()}
        self._sampler = make_sampler(study, len(points))
        self._points: dict[int, Point] = {}
        self._unfinished: dict[int, dict[int, StoredRun]] = {}
        self._interrupted: deque[int] = deque()
        self._ahead: set[int] = set()
        self._promoted: deque[int] = deque()
        self._stopped: list[int] = []
        free = [number for number in range(study.trials) if number not in points]
        self._unasked = deque([] if study.best_of else free)
        self._reserved = free if study.best_of else []
        """A companion's trials, until `give` brings their points."""
        self._most_in_pack = most_in_pack(study)
        self.fit_to(slots, study.pack_width(on_gpu=False))
        self._asked = 0
        self._out = 0
        self.runs_left = len(free) * len(study.seeds)
        for number, point in sorted(points.items()):
            kept = [run for run in by_trial[number] if run.stands(study, retry_failed)]
            self._restore(number, point, kept)

    def fit_to(self, slots: int, width: int) -> None:
        """Ask for as many trials at once as a pack holds, unless that would leave slots idle."""
        self.width = min(width, self._most_in_pack or width)
        self._trials_at_once = min(self.width, math.ceil(self.study.runs / slots) or 1)
        if self._sampler.learns:
            self._trials_at_once = min(
                self._trials_at_once, math.ceil(self.study.trials / _MIN_ROUNDS)
            )
        self._max_out = slots * self._trials_at_once

    @property
    def has_more(self) -> bool:
        """Whether `ask` will give more runs, now or after the next results."""
        waiting = self._interrupted, self._unasked, self._reserved, self._promoted, self._ahead
        return any(waiting)

    @property
    def can_ask(self) -> bool:
        """Whether `ask` has runs to give now.

        An adaptive study holds back what couldn't start yet, to suggest it on more results.
        """
        is_ahead = self._sampler.learns and self._out >= self._max_out
        return bool(self._promoted or self._interrupted or self._unasked) and not is_ahead

    @property
    def turn(self) -> tuple[int, int]:
        """Its place among the studies that can be asked, lowest first.

        Adaptive studies take turns, to hear results between their asks.
        """
        return (self._out, self._asked) if self._sampler.learns else (0, 0)

    @property
    def begun(self) -> dict[int, Point]:
        """The open trials that a resumed sampler wouldn't suggest again."""
        return dict(self._points) if self._sampler.learns else {}

    @property
    def has_unforeseen(self) -> bool:
        """Whether trials will come whose points depend on results."""
        depends = self._sampler.learns or self.study.best_of
        return bool(depends and (self._unasked or self._reserved))

    def foreseen(self) -> Iterator[Request]:
        """Before the first `ask`, the runs that are known to come."""
        study = self.study
        for number in self._interrupted:
            yield from self._missing(number)
        for number, point in zip(self._unasked, self._sampler.foresee(self._unasked), strict=False):
            for seed in study.seeds:
                is_judged = study.early_stopping and seed == study.seeds[0]
                yield Request(study, number, RunSpec.of(study, point, seed), is_judged)

    def give(self, points: Iterable[Point]) -> None:
        """Give a companion its study's best points, and drop the trials that it doesn't need."""
        assert isinstance(self._sampler, GivenPoints)
        self._sampler.give(points)
        self._unasked.extend(self._reserved[: len(self._sampler.waiting)])
        self.runs_left -= (len(self._reserved) - len(self._unasked)) * len(self.study.seeds)
        self._reserved = []

    def ask(self) -> list[Request]:
        """The missing runs of about one pack's worth of trials."""
        is_last = not (self._interrupted or self._unasked)
        # A few survivors wait for more, since narrow packs are slow.
        promoting = is_last or 2 * len(self._promoted) >= self._trials_at_once
        numbers: list[int] = []
        while promoting and self._promoted and len(numbers) < self._trials_at_once:
            numbers.append(self._promoted.popleft())
        while not promoting and self._next_joins(numbers, self._interrupted):
            numbers.append(self._interrupted.popleft())
        while not promoting and self._next_joins(numbers, self._unasked):
            numbers.append(number := self._unasked.popleft())
            self._unfinished[number] = {}
            self._points[number] = self._sampler.ask(number)
        requests = [request for number in numbers for request in self._next_runs(number)]
        self._asked += len(numbers)
        self._out += len(requests)
        return requests

    def cancelled(self) -> list[Request]:
        """The other seeds of the trials that were stopped. They are stored, but never trained."""
        requests = [request for number in self._stopped for request in self._missing(number)]
        self._stopped.clear()
        self._out += len(requests)
        return requests

    def record(self, run: StoredRun) -> list[StoredRun] | None:
        """Take a run that has ended. Return all its trial's runs if it was the last seed."""
        number = run.trial
        self._out -= 1
        self.runs_left -= 1
        self._unfinished[number][run.seed] = run
        runs = self._tell_if_finished(number)
        if number in self._ahead:
            self._ahead.remove(number)
            if runs is None:
                (self._stopped if run.status == STOPPED else self._promoted).append(number)
        return runs

    def _next_joins(self, numbers: list[int], waiting: deque[int]) -> bool:
        size = self._trials_at_once
        if not waiting or len(numbers) == size:
            return False
        # Rounding depends on a run's pack, so a repeatable search keeps its packs when resumed.
        return self._sampler.learns or not numbers or waiting[0] // size == numbers[0] // size

    def _missing(self, number: int) -> list[Request]:
        return [
            Request(self.study, number, RunSpec.of(self.study, self._points[number], seed))
            for seed in self.study.seeds
            if seed not in self._unfinished[number]
        ]

    def _next_runs(self, number: int) -> list[Request]:
        missing = self._missing(number)
        if not self.study.early_stopping or self._unfinished[number]:
            return missing
        self._ahead.add(number)
        return [Request(self.study, number, missing[0].run, is_judged=True)]

    def _restore(self, number: int, point: Point, runs: list[StoredRun]) -> None:
        self._sampler.restore(number, point)
        self._points[number] = point
        self._unfinished[number] = {run.seed: run for run in runs}
        if self._tell_if_finished(number) is None:
            is_stopped = any(run.status == STOPPED for run in runs)
            (self._stopped if is_stopped else self._interrupted).append(number)
            self.runs_left += len(self.study.seeds) - len(runs)

    def _tell_if_finished(self, number: int) -> list[StoredRun] | None:
        if len(self._unfinished[number]) < len(self.study.seeds):
            return None
        del self._points[number]
        runs = [run for _, run in sorted(self._unfinished.pop(number).items())]
        val = None
        if all(run.is_complete for run in runs):
            seeds = [run.val for run in runs]
            val = {name: mean_over_seeds(each.get(name) for each in seeds) for name in seeds[0]}
        self._sampler.tell(number, val, any(run.status == STOPPED for run in runs))
        return runs
