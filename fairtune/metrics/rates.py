"""Metrics made of binomial rates: one, the lowest of several, or a sum of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairtune.core.counts import Array, Rates
from fairtune.metrics.binomial import rate_p_value, rate_score
from fairtune.metrics.effective import Effective, rounded_down
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.record import Interval

ANY_DESIGN: dict[str, Any] = {"allows_for_weights": True, "allows_for_clusters": True}
"""The fields of a `Metric` whose interval and tests hold for weighted and clustered rows."""


def wilson(rates: Rates, z: float) -> tuple[Array, Array]:
    """Wilson's interval for each rate, which reaches `z` standard errors."""
    hits, sizes = rates
    centre = (hits + z**2 / 2) / (sizes + z**2)
    half = z * np.sqrt(hits * (sizes - hits) / sizes + z**2 / 4) / (sizes + z**2)
    return np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)


def interval_of_a_sum(
    rates_of: Callable[[Evaluation], Rates], results: Evaluation, factors: Array | None = None
) -> Interval:
    """The interval of the rates' mean, or their sum times factors from 0 up (MOVER)."""
    if factors is None:
        count = len(rates_of(results).hits)
        factors = np.full(count, 1 / count)
    rates = Effective(rates_of, results).summed(factors)
    seen, ends = rates.hits / rates.sizes, wilson(rates, results.reach())
    below, above = (float(np.linalg.norm(factors * (seen - end))) for end in ends)
    total = float((factors * seen).sum())
    return max(total - below, 0.0), total + above


def fields_of(figure: object) -> dict[str, Any]:
    """The fields of a `Metric` that are this object's methods, for any design of sample."""
    names = ("compute", "interval", "test", "margin", "terms")
    return {name: getattr(figure, name) for name in names} | ANY_DESIGN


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
        rates = Effective(self.rates, results).rates
        cells = sum(len(self.rates(results.for_attribute(a)).hits) for a in results.worst_of)
        widened = results.reach(cells or len(rates.hits))
        return wilson(rates, results.reach())[0].min(), wilson(rates, widened)[1].min()

    def margin(self, results: Evaluation, bound: float) -> float:
        return float(rate_score(Effective(self.rates, results).rates, bound).min())

    def test(self, results: Evaluation, bound: float) -> float:
        """The exact binomial test. Every rate must pass, which takes no correction."""
        effective = Effective(self.rates, results)
        if effective.are_too_few:
            return math.nan
        rates = effective.rates
        if not rate_score(rates, bound).min() > 0:
            return 1.0
        cells = zip(*rounded_down(rates), strict=True)
        return max(rate_p_value(int(hits), int(size), bound) for hits, size in cells)
