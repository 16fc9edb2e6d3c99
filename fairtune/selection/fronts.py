"""Pareto fronts on val, and the choice among them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import moocore
import numpy as np

from fairtune.core.counts import Array
from fairtune.metrics import BUILT_IN, Catalog, Direction
from fairtune.metrics.limits import Limit
from fairtune.selection.trials import Means, Trial
from fairtune.store.rows import Row

Objectives = Mapping[str, Direction]


def rankable(trials: Iterable[Trial], objectives: Objectives) -> list[Trial]:
    """The complete trials whose objectives are all defined on val."""
    return [
        trial
        for trial in trials
        if trial.is_complete and all(trial.val.get(metric) is not None for metric in objectives)
    ]


def comparable_groups(
    trials: Iterable[Trial], metrics: Iterable[str], catalog: Catalog = BUILT_IN
) -> list[list[Trial]]:
    """Group trials by their val and test data. Bags matter only to a metric over bags."""
    columns = ["scored_instances", *(["scored_bags"] if catalog.need_bags(metrics) else [])]
    groups = defaultdict(list)
    for trial in trials:
        groups[tuple(trial.rows[0][column] for column in columns)].append(trial)
    return list(groups.values())


def front_of(trials: Sequence[Trial], objectives: Objectives) -> list[Trial]:
    """The trials that no other beats, best in the first objective first. Ties all stay."""
    if not trials:
        return []
    costs = _costs(trials, objectives)
    on_front = np.flatnonzero(moocore.is_nondominated(costs, keep_weakly=True)).tolist()
    return [trials[index] for index in sorted(on_front, key=lambda index: costs[index].tolist())]


def own_front(trials: Iterable[Trial], objectives: Objectives) -> list[Trial]:
    """The fronts of every comparable group, one after another."""
    groups = comparable_groups(rankable(trials, objectives), objectives)
    return [trial for group in groups for trial in front_of(group, objectives)]


def hypervolume(
    trials: Sequence[Trial], objectives: Objectives, catalog: Catalog = BUILT_IN
) -> float | None:
    """The volume that the trials dominate, from accuracy 0 and gap 1. Only fractions have one."""
    if not all(catalog[name].is_fraction for name in objectives):
        return None
    worst = [0.0 if direction == "max" else 1.0 for direction in objectives.values()]
    return float(moocore.hypervolume(_costs(trials, objectives), worst))


def choose(
    trials: Sequence[Trial], objectives: Objectives, limits: Sequence[Limit]
) -> tuple[Trial, Row] | None:
    """The best trial in the first objective that meets the limits, and its best such seed."""
    lead, direction = next(iter(objectives.items()))
    within = [trial for trial in trials if meets(trial, limits)]
    shippable = {trial: rows for trial in within if (rows := _shippable_runs(trial, limits))}
    # A constant predictor is never chosen, but neither is a model that it beats.
    rivals = [trial for trial in within if trial in shippable or is_constant(trial)]
    best = max if direction == "max" else min
    for trial in front_of(rivals, objectives):
        if trial in shippable:
            return trial, best(shippable[trial], key=lambda row: row[f"val_{lead}"])
    return None


def meets(trial: Trial, limits: Sequence[Limit]) -> bool:
    """Whether the trial's means on val keep every limit."""
    return all(limit.holds(trial.val) for limit in limits)


def is_constant(trial: Trial) -> bool:
    """Whether every seed predicts one class for all of val."""
    return all(row["constant"] for row in trial.rows)


def _shippable_runs(trial: Trial, limits: Sequence[Limit]) -> list[Row]:
    return [
        row
        for row in trial.rows
        if row["deployable"]
        and not row["constant"]
        and all(limit.holds(Means([row], "val")) for limit in limits)
    ]


def _costs(trials: Sequence[Trial], objectives: Objectives) -> Array:
    """One row a trial, lower being better in every column."""
    signs = [-1.0 if direction == "max" else 1.0 for direction in objectives.values()]
    values = [[trial.val[metric] for metric in objectives] for trial in trials]
    return np.asarray(np.array(values, float) * signs)
