"""The area under the ROC curve, with DeLong's interval and a test.

The area comes from the ranks that the interval needs anyway. scikit-learn's gives the same number,
but each worker and each question would wait for its import.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairtune.core.counts import Array
from fairtune.metrics.effective import kish_size
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.means import MeanTest, SampleMean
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


def _sample_mean(results: Evaluation) -> SampleMean:
    """The area with DeLong's influence of each row. Those on the classes' areas add up."""
    label, cluster = results.label, results.cluster
    weight = np.ones(len(label)) if results.weight is None else results.weight
    areas, (influence, say) = [], np.zeros((2, len(label)))
    for is_positive, positives, negatives in _one_against_rest(results):
        beats = _in_order(negatives, positives.score)
        is_beaten = 1 - _in_order(positives, negatives.score)
        areas.append(np.average(beats, weights=positives.weight))
        for rows, wins in ((is_positive, beats), (~is_positive, is_beaten)):
            share = weight[rows] / weight[rows].sum()
            say[rows] += share
            influence[rows] += (wins - areas[-1]) * share / np.sqrt(max(1 - share @ share, 1e-9))
    classes = [label == code for code in range(len(results.confusion))]
    sizes = [
        kish_size(weight[rows], None if cluster is None else cluster[rows]) for rows in classes
    ]
    # The worst row is on the wrong side of every row of another class.
    unseen = max(say[rows].sum() / size for rows, size in zip(classes, sizes, strict=True))
    area, count = float(np.mean(areas)), len(areas)
    return SampleMean(area, influence / count, cluster, area * unseen / count, min(sizes), -1)


def _delong_interval(results: Evaluation) -> Interval | None:
    area = _sample_mean(results)
    if (error := area.error) is None:
        return None
    half = results.reach() * error
    return max(area.value - half, 0.0), min(area.value + half, 1.0)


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


_TEST = MeanTest(_sample_mean)

AUC = Metric(
    name="auc",
    direction="max",
    range=FRACTION,
    needs=("labels", "scores"),
    compute=_area,
    interval=_delong_interval,
    test=_TEST.test,
    margin=_TEST.margin,
    **ANY_DESIGN,
    title="area under the ROC curve",
    definition="the chance that a row of a class scores higher for it than a row of another does; "
    "at 1 it always does, and 0.5 is guessing",
)
