"""A metric's confidence interval, and its test of a limit. Both come from its own record alone."""

import math
from statistics import NormalDist

import numpy as np

from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.measuring import figure, parts_of
from fairtune.metrics.record import Interval, Metric

# The normal quantile is finite only between these.
_P_VALUES = (1e-300, 1 - 1e-12)


def interval(metric: Metric, results: Evaluation) -> Interval | None:
    """The metric's 95% interval. None if it has none, or is undefined."""
    if metric.interval is None or figure(metric, results) is None:
        return None
    with np.errstate(invalid="ignore", divide="ignore"):
        parts = [metric.interval(part) for part in parts_of(metric, results)]
    ends = np.array([each or (np.nan, np.nan) for each in parts], float)
    low, high = ends.min(axis=0) if metric.direction == "max" else ends.max(axis=0)
    return None if np.isnan([low, high]).any() else (float(low), float(high))


def p_value(metric: Metric, results: Evaluation, bound: float) -> float:
    """The p-value of: the true figure is no better than `bound`. NaN if it can't be tested.

    Every attribute must pass, so it is the highest of theirs.
    """
    if metric.test is None or figure(metric, results) is None:
        return math.nan
    with np.errstate(invalid="ignore", divide="ignore"):
        parts = [metric.test(part, bound) for part in parts_of(metric, results)]
    return float(np.array(parts, float).max())


def margin(metric: Metric, results: Evaluation, bound: float) -> float:
    """By how many standard errors the figure beats `bound`; minus infinity if it is undefined."""
    if metric.margin is None:
        chance = float(np.clip(p_value(metric, results, bound), *_P_VALUES))
        return -math.inf if math.isnan(chance) else -NormalDist().inv_cdf(chance)
    if figure(metric, results) is None:
        return -math.inf
    with np.errstate(invalid="ignore", divide="ignore"):
        parts = [metric.margin(part, bound) for part in parts_of(metric, results)]
    lowest = float(np.array(parts, float).min())
    return -math.inf if math.isnan(lowest) else lowest
