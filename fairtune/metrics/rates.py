"""Metrics made of binomial rates: the lowest of several, or the largest gap between groups."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations
from statistics import NormalDist

import numpy as np

from fairtune.counts import Array, Rates
from fairtune.metrics.binomial import gap_p_value, gap_score, rate_p_value, rate_score
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.record import LEVEL, Interval

_CLEAR_SCORE = 6
"""Standard errors beyond which the exact test is skipped: ten classes and groups make 9,000."""


def wilson(rates: Rates, comparisons: int = 1) -> tuple[Array, Array]:
    """Wilson's interval for each rate, widened to hold for that many comparisons at once."""
    z = NormalDist().inv_cdf(1 - (1 - LEVEL) / 2 / max(comparisons, 1))
    hits, sizes = rates
    centre = (hits + z**2 / 2) / (sizes + z**2)
    half = z * np.sqrt(hits * (sizes - hits) / sizes + z**2 / 4) / (sizes + z**2)
    return np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)


@dataclass(frozen=True)
class LowestRate:
    """The figure, interval and test of the lowest of one or more rates."""

    rates: Callable[[Evaluation], Rates]

    def compute(self, results: Evaluation) -> float:
        hits, sizes = self.rates(results)
        return float((hits / sizes).min())

    def interval(self, results: Evaluation) -> Interval:
        """Wilson's. The lowest of many looks lower than it is, so its upper end is widened."""
        rates = self.rates(results)
        cells = sum(len(self.rates(results.for_attribute(a)).hits) for a in results.worst_of)
        return wilson(rates)[0].min(), wilson(rates, cells or len(rates.hits))[1].min()

    def margin(self, results: Evaluation, bound: float) -> float:
        return float(rate_score(self.rates(results), bound).min())

    def test(self, results: Evaluation, bound: float) -> float:
        """The exact binomial test. Every rate must pass, which takes no correction."""
        rates = self.rates(results)
        return _highest_p_value(rate_score(rates, bound), rates, rate_p_value, bound)


@dataclass(frozen=True)
class LargestGap:
    """The figure, interval and test of the largest gap between two groups in a predicted class."""

    table: Callable[[Evaluation], Array]
    """Gives counts by group, by the condition within which groups compare, and by prediction."""

    def compute(self, results: Evaluation) -> float | None:
        table = self.table(results)
        sizes = table.sum(axis=-1, keepdims=True)
        if len(table) < 2 or not sizes.all():
            return None
        return float(np.ptp(table / sizes, axis=0).max())

    def interval(self, results: Evaluation) -> Interval | None:
        """Newcombe's for each pair. The largest of many is inflated, so its floor is widened."""
        first, second = self._pairs(results)
        if not len(first.hits):
            return None
        pairs = sum(len(self._pairs(results.for_attribute(a))[0].hits) for a in results.worst_of)
        p, q = first.hits / first.sizes, second.hits / second.sizes
        below = np.hypot(p - wilson(first, pairs // 2)[0], wilson(second, pairs // 2)[1] - q)
        above = np.hypot(wilson(first)[1] - p, q - wilson(second)[0])
        return np.maximum((p - q - below).max(), 0), (p - q + above).max()

    def margin(self, results: Evaluation, bound: float) -> float:
        return float(gap_score(*self._pairs(results), bound).min())

    def test(self, results: Evaluation, bound: float) -> float:
        """The exact unconditional test. Every pair must pass, which takes no correction."""
        first, second = self._pairs(results)
        scores = gap_score(first, second, bound)
        return _highest_p_value(scores, (*first, *second), gap_p_value, bound)

    def _pairs(self, results: Evaluation) -> tuple[Rates, Rates]:
        """Every ordered pair of groups' rates: the gap is the largest first minus second."""
        hits = self.table(results)
        sizes = np.broadcast_to(hits.sum(axis=-1, keepdims=True), hits.shape)
        if hits.shape[-1] == 2:
            # One class's gaps are the other's, with the groups swapped.
            hits, sizes = hits[..., 1:], sizes[..., 1:]
        sides = np.array(list(permutations(range(len(hits)), 2)), int).reshape(-1, 2).T
        first, second = (Rates(hits[side].ravel(), sizes[side].ravel()) for side in sides)
        return first, second


def _highest_p_value(
    scores: Array, cells: tuple[Array, ...], p_value: Callable[..., float], bound: float
) -> float:
    if not scores.min() > 0:
        return 1.0
    close = np.flatnonzero(scores < _CLEAR_SCORE)
    return max((p_value(*(int(each[at]) for each in cells), bound) for at in close), default=0.0)
