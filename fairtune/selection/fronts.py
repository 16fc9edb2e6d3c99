"""Pareto fronts on val, and the choice among them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import moocore
import numpy as np

from fairtune.core.counts import Array
from fairtune.metrics import BUILT_IN, Catalog, Direction
from fairtune.metrics.limits import Limit
from fairtune.selection.candidates import Candidate, S, Solution, Trial

Objectives = Mapping[str, Direction]

_GROWTH_A_STEP = 0.02


class Pick(NamedTuple):
    """What was chosen, and the model of it to ship."""

    solution: Solution
    model: Candidate
    """A trial's best seed, or else the candidate itself."""


class Step(NamedTuple):
    """A front's hypervolume after so many trials."""

    trials: int
    seconds: float
    """Of training, summed over runs: the clock would count the pauses before a resume."""
    hypervolume: float | None


def choose(
    solutions: Sequence[Solution], objectives: Objectives, limits: Sequence[Limit]
) -> Pick | None:
    """The best in the first objective that meets the limits on val, and its best such seed."""

    def shippable(solution: Solution) -> list[Candidate]:
        usable = (each for each in solution.candidates if each.deployable and not each.is_constant)
        return [each for each in usable if each.meets(limits)]

    # A constant predictor is never chosen, but neither is a model that it beats.
    rivals = [
        each for each in solutions if each.meets(limits) and (each.is_constant or shippable(each))
    ]
    for solution in front_of(rivals, objectives):
        if seeds := shippable(solution):
            return Pick(solution, min(seeds, key=lambda each: loss_of(each, objectives)))
    return None


def loss_of(solution: Solution, objectives: Objectives) -> float:
    """The val figure in the first objective, signed so that lower is better."""
    metric, direction = next(iter(objectives.items()))
    return (1 if direction == "min" else -1) * (solution.val[metric] or 0)


def rankable(solutions: Iterable[S], objectives: Objectives) -> list[S]:
    """The complete ones whose objectives are all defined on val."""
    return [
        each
        for each in solutions
        if each.is_complete and all(each.val.get(metric) is not None for metric in objectives)
    ]


def comparable_groups(
    solutions: Iterable[S], metrics: Iterable[str], catalog: Catalog = BUILT_IN
) -> list[list[S]]:
    """Group them by their val and test data. Bags matter only to a metric over bags."""
    by_bags, groups = catalog.need_bags(metrics), defaultdict(list)
    for each in solutions:
        groups[each.run.scored_instances, by_bags and each.run.scored_bags].append(each)
    return list(groups.values())


def front_of(solutions: Sequence[S], objectives: Objectives) -> list[S]:
    """Those that no other beats, best in the first objective first. Ties all stay."""
    if not solutions:
        return []
    costs = _costs(solutions, objectives)
    on_front = np.flatnonzero(moocore.is_nondominated(costs, keep_weakly=True)).tolist()
    return [solutions[at] for at in sorted(on_front, key=lambda at: costs[at].tolist())]


def own_front(solutions: Iterable[S], objectives: Objectives) -> list[S]:
    """The fronts of every comparable group, one after another."""
    groups = comparable_groups(rankable(solutions, objectives), objectives)
    return [each for group in groups for each in front_of(group, objectives)]


def hypervolume(
    solutions: Sequence[Solution], objectives: Objectives, catalog: Catalog = BUILT_IN
) -> float | None:
    """The volume that they dominate, from accuracy 0 and gap 1. Only fractions have one."""
    if not all(catalog[name].is_fraction for name in objectives):
        return None
    worst = [0.0 if direction == "max" else 1.0 for direction in objectives.values()]
    return float(moocore.hypervolume(_costs(solutions, objectives), worst))


def hypervolume_history(
    trials: Sequence[Trial], objectives: Objectives, catalog: Catalog
) -> Iterator[Step]:
    """The hypervolume of the trials' front, in the order in which they finished."""
    ordered = sorted(trials, key=lambda trial: max(run.finished for run in trial.runs))
    front: list[Trial] = []
    done, seconds = 0, 0.0
    while done < len(ordered):
        # Trial by trial at first, where the front moves most.
        new = ordered[done : done + 1 + int(done * _GROWTH_A_STEP)]
        front = front_of([*front, *new], objectives)
        done += len(new)
        seconds += sum(run.seconds or 0 for trial in new for run in trial.runs)
        yield Step(done, seconds, hypervolume(front, objectives, catalog))


def _costs(solutions: Sequence[Solution], objectives: Objectives) -> Array:
    """One row for each, lower being better in every column."""
    signs = [-1.0 if direction == "max" else 1.0 for direction in objectives.values()]
    values = [[each.val[metric] for metric in objectives] for each in solutions]
    return np.asarray(np.array(values, float) * signs)
