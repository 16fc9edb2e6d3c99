"""Where a study's points come from. A sampler hears val metrics and nothing else."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler, GPSampler, NSGAIISampler, RandomSampler, TPESampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from fairtune.metrics import Metrics
from fairtune.spec.model import Choice, Dimension, Point, Range, StudySpec
from fairtune.spec.runs import first_point
from fairtune.tuning.search.ranks import Costs, costs_of, pareto_ranks

optuna.logging.set_verbosity(optuna.logging.ERROR)

_DIRECTIONS = {"max": StudyDirection.MAXIMIZE, "min": StudyDirection.MINIMIZE}
_MOST_REMEMBERED = 320
_BEST_KEPT = 64
_LATEST_KEPT = 192


class Sampler(Protocol):
    """Suggests a study's points: `restore` for each stored trial, then `ask` and `tell` in turn."""

    learns: bool
    """Whether results change later suggestions."""

    def restore(self, number: int, point: Point) -> None:
        """Take note of a stored trial. All are restored before the first `ask`."""

    def ask(self, number: int) -> Point:
        """Suggest the point of a new trial."""

    def foresee(self, numbers: Iterable[int]) -> Iterable[Point]:
        """Before the first `ask`, the points that these trials will get, if they are known."""

    def tell(self, number: int, val: Metrics | None, is_stopped: bool = False) -> None:
        """Take a trial's val means over seeds, or None if a seed failed or it was stopped."""


class _Blind:
    """A sampler that ignores results."""

    learns = False

    def restore(self, number: int, point: Point) -> None:
        pass

    def tell(self, number: int, val: Metrics | None, is_stopped: bool = False) -> None:
        pass


class GridPoints(_Blind):
    """Every point of the space, in order.

    Optuna's own grid shuffles, can't grow, and raises on its last point.
    """

    def __init__(self, study: StudySpec) -> None:
        self._spec = study
        self._keys = list(study.space)
        self._taken: set[tuple[Any, ...]] = set()
        self._points = study.grid()

    def restore(self, number: int, point: Point) -> None:
        self._taken.add(tuple(point[key] for key in self._keys))

    def ask(self, number: int) -> Point:
        return next(point for point in self._points if tuple(point.values()) not in self._taken)

    def foresee(self, numbers: Iterable[int]) -> Iterable[Point]:
        return (point for point in self._spec.grid() if tuple(point.values()) not in self._taken)


class RandomPoints(_Blind):
    """Random search.

    A trial's point depends on its number alone, so a resumed study equals an unbroken one.
    """

    def __init__(self, study: StudySpec) -> None:
        self._spec = study
        self._distributions = _distributions(study)

    def ask(self, number: int) -> Point:
        sampler = RandomSampler(_seed(self._spec, number))
        return _tidy(optuna.create_study(sampler=sampler).ask(self._distributions), self._spec)

    def foresee(self, numbers: Iterable[int]) -> Iterable[Point]:
        return map(self.ask, numbers)


class GivenPoints(_Blind):
    """Points that are chosen elsewhere: the best trials of another study."""

    def __init__(self) -> None:
        self._taken: list[Point] = []
        self.waiting: deque[Point] = deque()

    def restore(self, number: int, point: Point) -> None:
        self._taken.append(point)

    def give(self, points: Iterable[Point]) -> None:
        """Queue those of the points that no stored trial has."""
        self.waiting.extend(point for point in points if point not in self._taken)

    def ask(self, number: int) -> Point:
        return self.waiting.popleft()

    def foresee(self, numbers: Iterable[int]) -> Iterable[Point]:
        return ()


class Adaptive:
    """One of Optuna's samplers that learn from results, with the limits as constraints."""

    learns = True

    def __init__(self, study: StudySpec, sampler: BaseSampler) -> None:
        self._spec = study
        self._distributions = _distributions(study)
        self._objectives, self._limits = study.searched
        directions = [_DIRECTIONS[direction] for direction in self._objectives.values()]
        self.study = optuna.create_study(sampler=sampler, directions=directions)
        self._open: dict[int, optuna.Trial] = {}
        self._told: list[tuple[FrozenTrial, Costs]] = []

    def restore(self, number: int, point: Point) -> None:
        self.study.enqueue_trial(dict(point))
        self.ask(number)
        if isinstance(self.study.sampler, NSGAIISampler):
            # It breeds only from trials that have a generation, and gives none to enqueued ones.
            frozen = self.study.get_trials(deepcopy=False)[-1]
            self.study.sampler.get_trial_generation(self.study, frozen)

    def ask(self, number: int) -> Point:
        self._open[number] = self.study.ask(self._distributions)
        return _tidy(self._open[number], self._spec)

    def foresee(self, numbers: Iterable[int]) -> Iterable[Point]:
        return ()

    def tell(self, number: int, val: Metrics | None, is_stopped: bool = False) -> None:
        trial = self._open.pop(number)
        found = [(val or {}).get(metric) for metric in self._objectives]
        values = [value for value in found if value is not None]
        if val is None or len(values) < len(found):
            state = TrialState.PRUNED if is_stopped else TrialState.FAIL
            self._told.append((self.study.tell(trial, state=state), None))
        else:
            for limit in dict.fromkeys(self._limits):
                trial.set_constraint(repr(limit), limit.violation(val))
            is_within = all(limit.holds(val) for limit in self._limits)
            costs = costs_of(val, self._objectives) if is_within else None
            self._told.append((self.study.tell(trial, values), costs))
        # NSGA-II looks at one generation anyway, and finds it by the trials' numbers.
        if len(self._told) > _MOST_REMEMBERED and not isinstance(self.study.sampler, NSGAIISampler):
            self._forget()

    def _forget(self) -> None:
        """Keep the best trials and the latest: a suggestion's cost grows with those it weighs."""
        older, latest = self._told[:-_LATEST_KEPT], self._told[-_LATEST_KEPT:]
        ranks = pareto_ranks([costs for _, costs in older])
        # Ties go by lot, so that a long front is thinned all along.
        lots = np.random.default_rng(_seed(self._spec, len(ranks))).random(len(ranks))
        self._told = [
            older[place] for place in np.lexsort((lots, np.array(ranks)))[:_BEST_KEPT]
        ] + latest
        before = self.study
        self.study = optuna.create_study(sampler=before.sampler, directions=before.directions)
        self.study.add_trials(trial for trial, _ in self._told)
        for number, trial in list(self._open.items()):
            self.restore(number, trial.params)


_ADAPTIVE: dict[str, Callable[[StudySpec, int], BaseSampler]] = {
    "tpe": lambda study, seed: TPESampler(seed=seed),
    # Optuna's population of 50 would leave a typical study in its first, random generation.
    "nsga2": lambda study, seed: NSGAIISampler(
        seed=seed, population_size=min(50, max(4, study.trials // 4))
    ),
    "gp": lambda study, seed: GPSampler(seed=seed),
}


def make_sampler(study: StudySpec, stored_trials: int) -> Sampler:
    """The study's sampler, for a launch that finds this many trials stored."""
    if study.best_of:
        return GivenPoints()
    if study.is_grid:
        return GridPoints(study)
    if study.sampler == "random":
        return RandomPoints(study)
    # With the same seed again, a resumed study would draw its first points a second time.
    sampler = Adaptive(study, _ADAPTIVE[study.sampler](study, _seed(study, stored_trials)))
    if not stored_trials and (point := first_point(study)):
        sampler.study.enqueue_trial(dict(point))
    return sampler


def _seed(study: StudySpec, index: int) -> int:
    return int(np.random.SeedSequence([study.search_seed, index]).generate_state(1)[0])


def _distributions(study: StudySpec) -> dict[str, BaseDistribution]:
    # Sorted, so that the order of a file's lines doesn't change what is drawn.
    return {key: _distribution(study.space[key]) for key in sorted(study.space)}


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution(dimension.values)
    low, step = dimension.low, dimension.step
    high = dimension.value_at(dimension.size() - 1) if step else dimension.high
    if dimension.is_integer:
        return IntDistribution(int(low), int(high), dimension.log, int(step or 1))
    return FloatDistribution(low, high, dimension.log, step)


def _tidy(trial: optuna.Trial, study: StudySpec) -> Point:
    """The trial's point, rounded so that steps of 0.1 give 0.3 and not 0.30000000000000004."""
    drawn = trial.params
    return {
        key: round(drawn[key], 12) if isinstance(each, Range) and each.step else drawn[key]
        for key, each in study.space.items()
    }
