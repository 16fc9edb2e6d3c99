"""How good scores are as probabilities. These are undefined for scores that are none."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fairtune.core.counts import Array, clusters_of_bags
from fairtune.metrics.effective import is_too_few, kish_size, ordered_pairs
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.group_pairs import pair_count
from fairtune.metrics.means import MeanTest, SampleMean
from fairtune.metrics.rates import fields_of
from fairtune.metrics.record import FRACTION, Interval, Metric

# Leaves room for half precision, and for probabilities that were printed to a few digits.
_SUM_TOLERANCE = 0.01

_Losses = tuple[Array, Array | None]
"""A loss for each row or bag, and their weights."""


def are_probabilities(score: Array) -> bool:
    """Whether scores run from 0 to 1 and, if there is one for each class, add up to 1."""
    if not score.size or not 0 <= score.min() <= score.max() <= 1:
        return False
    return score.ndim == 1 or bool(np.abs(score.sum(axis=1) - 1).max() <= _SUM_TOLERANCE)


def _least_chance(score: Array) -> float:
    """As in scikit-learn, so that a sure and wrong score has a finite loss."""
    return float(np.finfo(score.dtype if score.dtype.kind == "f" else float).eps)


def _row_losses(results: Evaluation) -> _Losses:
    score, label = results.score, results.label
    if score.ndim == 1:
        of_label = np.abs(1 - label - score)
    else:
        of_label = score[np.arange(len(label)), label].astype(float)
    return -np.log(np.maximum(of_label, _least_chance(score))), results.weight


def _bag_losses(results: Evaluation) -> _Losses:
    (bag, label, weight), least = results.bags, _least_chance(results.score)
    of_row = np.log(np.maximum(1 - results.score.astype(float), least))
    none_positive = np.bincount(bag, of_row, len(label))
    any_positive = np.log(np.maximum(-np.expm1(none_positive), least))
    return -np.where(label == 1, any_positive, none_positive), weight


def _clusters_of_bags(results: Evaluation) -> Array | None:
    bag, label, _ = results.bags
    return None if results.cluster is None else clusters_of_bags(bag, len(label), results.cluster)


@dataclass(frozen=True)
class _MeanLoss:
    """The figure, interval and test of a mean loss over rows or bags."""

    losses: Callable[[Evaluation], _Losses]
    clusters: Callable[[Evaluation], Array | None]

    def compute(self, results: Evaluation) -> float | None:
        return _mean(self.losses(results)) if are_probabilities(results.score) else None

    def interval(self, results: Evaluation) -> Interval | None:
        """The lower end is a normal one for its logarithm, and the upper end is the test's."""
        mean = self._sample_mean(results)
        if (error := mean.error) is None:
            return None
        low = mean.value * math.exp(-results.reach() * error / mean.value)
        return low, mean.worst_within(results.level)

    def margin(self, results: Evaluation, bound: float) -> float:
        return MeanTest(self._sample_mean).margin(results, bound)

    def test(self, results: Evaluation, bound: float) -> float:
        return MeanTest(self._sample_mean).test(results, bound)

    def _sample_mean(self, results: Evaluation) -> SampleMean:
        (loss, weight), cluster = self.losses(results), self.clusters(results)
        share = np.full(len(loss), 1 / len(loss)) if weight is None else weight / weight.sum()
        mean, size = _mean((loss, weight)), kish_size(share, cluster)
        # That of a sure and wrong score. A bag may hold several.
        worst = max(-math.log(_least_chance(results.score)), float(loss.max()))
        return SampleMean(mean, share * (loss - mean), cluster, (worst - mean) / size, size)


def _mean(losses: _Losses) -> float:
    loss, weight = losses
    return abs(float(loss.mean() if weight is None else (loss * weight).sum() / weight.sum()))


class _Pairs(NamedTuple):
    """For each ordered pair of groups, the first's mean residual minus the second's."""

    gap: Array
    variance: Array
    size: Array
    """The smaller group's effective number of rows, or of clusters."""


class _CalibrationGap:
    """The figure, interval and test of the largest gap in mean score minus rate of positives.

    A true gap that is d from the observed one may rest on rows that the sample lacks, which add up
    to d / size to the variance. Allowing for that keeps rare labels from looking certain.
    """

    def terms(self, results: Evaluation) -> Array:
        means = self._means(results)
        first, second = ordered_pairs(len(means))
        is_defined = len(first) and are_probabilities(results.score)
        return means[first] - means[second] if is_defined else np.full(len(first) or 1, np.nan)

    def compute(self, results: Evaluation) -> float:
        # Only scores that are mostly wrong, in opposite ways for two groups, reach the cap.
        return min(float(self.terms(results).max()), 1.0)

    def interval(self, results: Evaluation) -> Interval:
        """The largest of many is inflated, so its floor is widened."""
        gap, variance, size = self._pairs(results)

        def reach(z: float) -> Array:
            half = z**2 / size / 2
            return np.asarray(half + np.sqrt(half**2 + z**2 * variance))

        low = (gap - reach(results.reach(pair_count(results)))).max()
        high = (gap + reach(results.reach())).max()
        return float(low.clip(0, 1)), float(high.clip(0, 1))

    def margin(self, results: Evaluation, bound: float) -> float:
        gap, variance, size = self._pairs(results)
        return float(((bound - gap) / np.sqrt(variance + np.abs(bound - gap) / size)).min())

    def test(self, results: Evaluation, bound: float) -> float:
        """A normal test. Every pair must pass, which takes no correction."""
        if is_too_few(self._pairs(results).size.min()):
            return math.nan
        return NormalDist().cdf(-self.margin(results, bound))

    def _means(self, results: Evaluation) -> Array:
        labelled = results.by_group[:, :-1].sum(axis=2)
        score = results.score if results.weight is None else results.score * results.weight
        expected = np.bincount(results.group, score, len(labelled))
        return np.asarray((expected - labelled[:, 1]) / labelled.sum(axis=1))

    def _pairs(self, results: Evaluation) -> _Pairs:
        means, group = self._means(results), results.group
        weight = np.ones(len(group)) if results.weight is None else results.weight
        share = weight / np.bincount(group, weight)[group]
        residual = results.score - results.label - means[group]
        variance, size = (
            np.bincount(group, (share * residual) ** 2),
            1 / np.bincount(group, share**2),
        )
        first, second = ordered_pairs(len(means))
        of_gap = variance[first] + variance[second]
        if results.cluster is not None:
            from scipy.sparse import csr_array

            places = results.cluster, group
            influence, shares = (csr_array((each, places)) for each in (share * residual, share))
            size = 1 / shares.multiply(shares).sum(axis=0)
            few = size / np.maximum(size - 1, 1e-9)
            shared = (influence.T @ influence).toarray() * np.outer(few, few)
            apart = shared.diagonal()[first] + shared.diagonal()[second]
            of_gap = np.maximum(of_gap, apart - 2 * shared[first, second])
        smaller = np.minimum(size[first], size[second]).round(6)
        return _Pairs(means[first] - means[second], of_gap, smaller)


LOG_LOSS = Metric(
    name="log_loss",
    direction="min",
    range=(0, math.inf),
    needs=("labels", "scores"),
    **fields_of(_MeanLoss(_row_losses, lambda results: results.cluster)),
    definition="the mean of minus the logarithm of the chance that a row's true class is given; "
    "at 0, the scores are always sure and right",
)

BAG_LOG_LOSS = Metric(
    name="bag_log_loss",
    direction="min",
    range=(0, math.inf),
    needs=("bags", "two classes", "scores"),
    **fields_of(_MeanLoss(_bag_losses, _clusters_of_bags)),
    title="log loss on bags",
    definition="the log loss of bags' labels, where a bag is positive if any of its rows is "
    "(noisy-OR); at 0, the scores are always sure and right",
)

CALIBRATION_GAP = Metric(
    name="calibration_gap",
    direction="min",
    range=FRACTION,
    needs=("labels", "two classes", "scores"),
    by_attribute=True,
    is_gap=True,
    **fields_of(_CalibrationGap()),
    title="gap in calibration",
    definition="the largest difference between two groups in how far their mean score is above "
    "their share of positives; at 0, the scores overrate or underrate all groups alike",
)
