"""Metrics made of binomial rates: one, the lowest of several, or a sum of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from fairtune.counts import Array, Rates
from fairtune.metrics.binomial import rate_p_value, rate_score
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.record import LEVEL, Interval
from fairtune.metrics.weights import are_too_few, effective_rates, rounded_down


def normal_quantile(comparisons: int = 1) -> float:
    """How many standard errors an interval reaches, to hold for that many comparisons at once."""
    return NormalDist().inv_cdf(1 - (1 - LEVEL) / 2 / max(comparisons, 1))


def wilson(rates: Rates, comparisons: int = 1) -> tuple[Array, Array]:
    """Wilson's interval for each rate, widened to hold for that many comparisons at once."""
    z = normal_quantile(comparisons)
    hits, sizes = rates
    centre = (hits + z**2 / 2) / (sizes + z**2)
    half = z * np.sqrt(hits * (sizes - hits) / sizes + z**2 / 4) / (sizes + z**2)
    return np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)


def interval_of_a_sum(rates: Rates, factors: Array | float) -> Interval:
    """The interval of a sum of rates times factors from 0 up, from each rate's own (MOVER)."""
    seen = rates.hits / rates.sizes
    below, above = (float(np.linalg.norm(factors * (seen - end))) for end in wilson(rates))
    total = float((factors * seen).sum())
    return max(total - below, 0.0), total + above


def fields_of(figure: object) -> dict[str, Any]:
    """The fields of a `Metric` that are this object's methods, all of which allow for weights."""
    names = ("compute", "interval", "test", "margin", "terms")
    return {name: getattr(figure, name) for name in names} | {"allows_for_weights": True}


@dataclass(frozen=True)
class LowestRate:
    """The figure, interval and test of the lowest of one or more rates."""

    rates: Callable[[Evaluation], Rates]

    def terms(self, results: Evaluation) -> Array:
        hits, sizes = self.rates(results)
        return np.asarray(hits / sizes)

    def compute(self, results: Evaluation) -> float:
        # Sums of weights in another order may differ in their last digit.
        return min(float(self.terms(results).min()), 1.0)

    def interval(self, results: Evaluation) -> Interval:
        """Wilson's. The lowest of many looks lower than it is, so its upper end is widened."""
        rates = effective_rates(self.rates, results)
        cells = sum(len(self.rates(results.for_attribute(a)).hits) for a in results.worst_of)
        return wilson(rates)[0].min(), wilson(rates, cells or len(rates.hits))[1].min()

    def margin(self, results: Evaluation, bound: float) -> float:
        return float(rate_score(effective_rates(self.rates, results), bound).min())

    def test(self, results: Evaluation, bound: float) -> float:
        """The exact binomial test. Every rate must pass, which takes no correction."""
        rates = effective_rates(self.rates, results)
        if are_too_few(rates.sizes, results):
            return math.nan
        if not rate_score(rates, bound).min() > 0:
            return 1.0
        cells = zip(*rounded_down(rates), strict=True)
        return max(rate_p_value(int(hits), int(size), bound) for hits, size in cells)
