"""The expected cost of a prediction, from what the sweep says that each kind of error costs."""

import math

import numpy as np

from fairtune.core.counts import Array, Rates
from fairtune.metrics.binomial import cost_p_value
from fairtune.metrics.clusters import spread_of
from fairtune.metrics.effective import Effective, effective_size, is_too_few, out_of, rounded_up
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.rates import ANY_DESIGN, RateSum
from fairtune.metrics.record import Metric


def _costs(results: Evaluation) -> Array:
    return np.array(results.counts.vocabulary.criteria.costs, float)


def _errors(results: Evaluation) -> Rates:
    """False positives and false negatives, each out of all labelled rows."""
    confusion = results.confusion
    return Rates(confusion.ravel()[1:3], np.full(2, confusion.sum()))


def _mean_cost(results: Evaluation) -> float:
    hits, sizes = _errors(results)
    return float(_costs(results) @ hits / sizes[0])


def _effective_errors(results: Evaluation) -> Rates:
    """Both kinds of error, out of the one size that is as precise about the cost."""
    errors, costs = _errors(results), _costs(results) / _costs(results).max()
    if results.squared is None and not results.is_clustered:
        return errors
    size = errors.sizes[0]
    if results.squared:
        squares = results.squared.confusion.ravel()
        size = effective_size(results.confusion.ravel(), squares, np.array([0, *costs, 0]))
    if results.is_clustered:
        rates = errors.hits / errors.sizes
        spread = spread_of(
            lambda each: Rates(costs[None] @ _errors(each).hits, _errors(each).sizes[:1]), results
        )
        size = min(size, *spread.sizes(costs**2 @ rates - (costs @ rates) ** 2))
    return out_of(np.full(2, size), errors)


def _margin(results: Evaluation, bound: float) -> float:
    """The variance is that of this mix of errors, scaled until it costs `bound`."""
    (hits, sizes), costs = _effective_errors(results), _costs(results)
    total = costs @ hits
    typical = costs**2 @ hits / total if total else costs.max()
    variance = max(bound * (typical - bound), 1e-18) / sizes[0]
    return float((bound - total / sizes[0]) / math.sqrt(variance))


def _test(results: Evaluation, bound: float) -> float:
    errors, costs = _effective_errors(results), _costs(results)
    is_light = results.squared is not None and is_too_few(errors.sizes[0])
    if is_light or (results.is_clustered and Effective(_errors, results).are_too_few):
        return math.nan
    hits, sizes = rounded_up(errors)
    return cost_p_value(tuple(hits.tolist()), int(sizes[0]), tuple(costs.tolist()), bound)


EXPECTED_COST = Metric(
    name="expected_cost",
    direction="min",
    range=(0, math.inf),
    needs=("labels", "two classes", "costs"),
    compute=_mean_cost,
    interval=RateSum(_errors, _costs).interval,
    test=_test,
    margin=_margin,
    **ANY_DESIGN,
    definition="a row's mean cost, at the sweep's prices for a false positive and a false "
    "negative; at 0, no error costs anything",
)
