"""The area under the ROC curve, with DeLong's interval.

The area comes from the ranks that the interval needs anyway. scikit-learn's gives the same number,
but each worker and each question would wait for its import.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairtune.core.counts import Array
from fairtune.metrics.clusters import error_of_a_sum
from fairtune.metrics.effective import has_too_few_clusters
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.rates import ANY_DESIGN
from fairtune.metrics.record import FRACTION, Interval, Metric


class _Rows(NamedTuple):
    """Some rows' scores, and their weights if they have any."""

    score: Array
    weight: Array | None

    def at(self, rows: Array) -> "_Rows":
        return _Rows(self.score[rows], None if self.weight is None else self.weight[rows])

    def sorted(self) -> "_Rows":
        if self.weight is None:
            return _Rows(np.sort(self.score), None)
        return self.at(self.score.argsort())

    def share_below(self, scores: Array) -> Array:
        """For each score, the share of these rows that are lower. A tie counts as half."""
        ordered, weight = self.sorted()
        below, up_to = ordered.searchsorted(scores, "left"), ordered.searchsorted(scores, "right")
        if weight is None:
            return np.asarray((below + up_to) / (2 * len(ordered)))
        total = np.append(0, weight.cumsum())
        return np.asarray((total[below] + total[up_to]) / (2 * total[-1]))


def _area(results: Evaluation) -> float | None:
    """Mann and Whitney's statistic. For many classes, the mean of each against the rest."""
    if not results.confusion.sum(axis=1).all():
        return None
    areas = []
    for _, positives, negatives in _one_against_rest(results):
        # Sorted, the positives are looked up several times faster.
        ordered = positives.sorted()
        areas.append(np.average(negatives.share_below(ordered.score), weights=ordered.weight))
    return min(float(np.mean(areas)), 1.0)


def _delong_interval(results: Evaluation) -> Interval | None:
    """From each row's influence on the area. A row's influences on the classes' areas add up."""
    areas, influence = [], np.zeros(len(results.label))
    for is_positive, positives, negatives in _one_against_rest(results):
        beats = _in_order(negatives, positives.score)
        is_beaten = 1 - _in_order(positives, negatives.score)
        areas.append(np.average(beats, weights=positives.weight))
        for rows, own, share in (
            (is_positive, positives, beats),
            (~is_positive, negatives, is_beaten),
        ):
            weight = np.ones(len(share)) if own.weight is None else own.weight
            if (size := weight.sum() ** 2 / np.square(weight).sum()) < 2 - 1e-9:
                return None
            influence[rows] += (share - areas[-1]) * weight / weight.sum() / np.sqrt(1 - 1 / size)
    error = error_of_a_sum(influence, results.cluster) / len(areas)
    # Where the classes don't overlap at all, an interval of no width would claim certainty.
    if not error or has_too_few_clusters(results):
        return None
    area, half = float(np.mean(areas)), results.reach() * error
    return max(area - half, 0.0), min(area + half, 1.0)


def _in_order(rows: _Rows, scores: Array) -> Array:
    """`share_below`, looked up from the lowest score to the highest, which is faster."""
    order, shares = scores.argsort(), np.empty(len(scores))
    shares[order] = rows.share_below(scores[order])
    return shares


def _one_against_rest(results: Evaluation) -> Iterator[tuple[Array, _Rows, _Rows]]:
    """For each class, or the second of two: which rows are of it, those rows, and the rest."""
    label, score, weight = results.label, results.score, results.weight
    for code, column in [(1, score)] if score.ndim == 1 else enumerate(score.T):
        rows, is_positive = _Rows(column, weight), label == code
        yield is_positive, rows.at(is_positive), rows.at(~is_positive)


AUC = Metric(
    name="auc",
    direction="max",
    range=FRACTION,
    needs=("labels", "scores"),
    compute=_area,
    interval=_delong_interval,
    **ANY_DESIGN,
    title="area under the ROC curve",
    definition="the chance that a row of a class scores higher for it than a row of another does; "
    "at 1 it always does, and 0.5 is guessing",
)
