"""Pareto testing (Laufer-Goldshtein et al., arXiv 2210.07913).

Val fixes an order of candidates, audit tests them in that order, and the first failure ends it.
A wrong certificate needs the first candidate that breaks a limit to pass, which has a chance of
at most 1 - confidence however many candidates there are.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from statistics import NormalDist

import numpy as np

from fairtune.analysis.binomial import gap_p_value, gap_score, rate_p_value, rate_score
from fairtune.analysis.fronts import Objectives, front_of, is_constant, meets, rankable
from fairtune.analysis.rates import compared_rates, correct_rates
from fairtune.analysis.trials import Trial
from fairtune.counts import Array, Counts
from fairtune.limits import Limit
from fairtune.metrics import GAPS, split_metric

CERTIFIABLE = {"rd": "<=", "eo": "<=", "worst_group_accuracy": ">=", "accuracy": ">="}
POWER = 0.8
"""The chance of passing at which the audit data needed is worked out."""
_CLEAR_SCORE = 6
"""Standard errors beyond which the exact test is skipped: ten classes and groups make 9,000."""


def is_certifiable(limit: Limit) -> bool:
    return CERTIFIABLE.get(split_metric(limit.metric)[0]) == limit.operator


def candidates_among(
    runs: Iterable[Trial], objectives: Objectives, limits: Sequence[Limit]
) -> list[Trial]:
    """The val front of these one-run trials, within the limits and best first."""
    within = [run for run in runs if run.rows[0]["deployable"] and meets(run, limits)]
    limited: Objectives = {
        limit.metric: "min" if limit.operator == "<=" else "max" for limit in limits
    }
    front = front_of(rankable(within, objectives), {**objectives, **limited})
    return [run for run in front if not is_constant(run)]


def testing_order(val: Mapping[str, Counts], limits: Sequence[Limit]) -> list[str]:
    """Run ids by their p-value on val, smallest first. Scores don't round to 0, as it would."""
    return sorted(val, key=lambda run_id: -lowest_score(val[run_id], limits))


def passing_runs(
    order: Sequence[str], audit: Mapping[str, Counts], limits: Sequence[Limit], confidence: float
) -> list[str]:
    return list(takewhile(lambda run_id: passes(audit[run_id], limits, confidence), order))


def passes(counts: Counts, limits: Sequence[Limit], confidence: float) -> bool:
    """Whether every pair of groups, or every cell, passes. That takes no correction."""
    for limit in limits:
        scores, cells = _scores(counts, limit)
        if scores.min() <= 0:
            return False
        p_value = gap_p_value if limit.operator == "<=" else rate_p_value
        for index in np.argsort(scores)[: np.count_nonzero(scores < _CLEAR_SCORE)]:
            if p_value(*(int(each[index]) for each in cells), limit.bound) > 1 - confidence:  # type: ignore[call-arg]
                return False
    return True


def lowest_score(counts: Counts, limits: Sequence[Limit]) -> float:
    """By how many standard errors the closest limit holds; minus infinity if a cell is empty."""
    return min(float(_scores(counts, limit)[0].min()) for limit in limits)


def size_needed(counts: Counts, limits: Sequence[Limit], confidence: float) -> int | None:
    """How many instances with these rates would pass. None if the rates break a limit."""
    score = lowest_score(counts, limits)
    if score < 1e-6:
        return None
    wanted = NormalDist().inv_cdf(confidence) + NormalDist().inv_cdf(POWER)
    size = math.ceil(counts.instances.sum() * (wanted / score) ** 2)
    return int(round(size, 2 - len(str(size))))


def _scores(counts: Counts, limit: Limit) -> tuple[Array, tuple[Array, ...]]:
    """A score for each pair or cell, and the counts that its exact test takes."""
    cells: tuple[Array, ...]
    with np.errstate(invalid="ignore", divide="ignore"):
        if split_metric(limit.metric)[0] in GAPS:
            first, second = compared_rates(counts, limit.metric)
            scores, cells = gap_score(first, second, limit.bound), (*first, *second)
        else:
            cells = rates = correct_rates(counts, limit.metric)
            scores = rate_score(rates, limit.bound)
    return np.where(np.isnan(scores), -np.inf, scores), cells
