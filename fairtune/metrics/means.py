"""The test of a mean over rows whose values are bounded but skewed, such as their losses.

A sample looks best just when it lacks the rare bad rows, and its variance is then lowest too. So
one more row, or cluster, of the worst possible value is added, and the mean is taken to follow the
gamma distribution with the same spread and skew. For a count of rare events, that is the exact
Poisson test.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairtune.core.counts import Array
from fairtune.metrics.clusters import error_of_a_sum
from fairtune.metrics.effective import is_too_few
from fairtune.metrics.evaluation import Evaluation

_LEAST_SKEW = 1e-3
"""A mean that is skewed towards the good side is tested as if it were normal, which is stricter."""


class SampleMean(NamedTuple):
    """A mean, and how it varies between samples."""

    value: float
    influence: Array
    """How far each row moves it."""
    cluster: Array | None
    unseen: float
    """How far one more row or cluster, of the worst possible value, would move it."""
    size: float
    """The effective number of rows or clusters that it rests on."""
    sign: int = 1
    """1 if a higher mean is worse, and -1 if a lower one is."""

    @property
    def error(self) -> float | None:
        """Its standard error. None if the rows are too few, or too alike, to tell."""
        error = error_of_a_sum(self.influence, self.cluster)
        return error if error and not is_too_few(self.size) else None

    @property
    def gamma(self) -> tuple[float, float, float]:
        """The shape, scale and start of the distribution of how much worse the true mean is."""
        moves = self.sign * self.influence
        moves = moves if self.cluster is None else np.bincount(self.cluster, moves)
        error = max(math.hypot(error_of_a_sum(self.influence, self.cluster), self.unseen), 1e-12)
        skew = max(2 * float((moves**3).sum() + self.unseen**3) / error**3, _LEAST_SKEW)
        return 4 / skew**2, error * skew / 2, self.unseen - 2 * error / skew

    def worst_within(self, level: float) -> float:
        """The bad end of an interval with this coverage."""
        from scipy.special import gammainccinv

        shape, scale, start = self.gamma
        return self.value + self.sign * (
            start + scale * float(gammainccinv(shape, (1 - level) / 2))
        )


@dataclass(frozen=True)
class MeanTest:
    """The test that a mean is better than a bound, and its margin."""

    mean: Callable[[Evaluation], SampleMean]

    def margin(self, results: Evaluation, bound: float) -> float:
        """By Wilson and Hilferty's cube root, under which a gamma variable is nearly normal."""
        shape, scale, start = (mean := self.mean(results)).gamma
        at = (mean.sign * (bound - mean.value) - start) / scale
        return 3 * math.sqrt(shape) * (math.cbrt(at / shape) - 1 + 1 / (9 * shape))

    def test(self, results: Evaluation, bound: float) -> float:
        from scipy.special import gammaincc

        if is_too_few((mean := self.mean(results)).size):
            return math.nan
        if (room := mean.sign * (bound - mean.value)) <= 0:
            return 1.0
        shape, scale, start = mean.gamma
        return float(gammaincc(shape, max(room - start, 0) / scale))
