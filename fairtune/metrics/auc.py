"""The area under the ROC curve, with DeLong's interval."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from fairtune.counts import Array
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.record import FRACTION, LEVEL, Interval, Metric


def _area(results: Evaluation) -> float | None:
    """Mann and Whitney's statistic. For many classes, the mean of each against the rest."""
    if not results.confusion.sum(axis=1).all():
        return None
    areas = [
        # Sorted, the positives are looked up several times faster.
        _share_below(np.sort(score[is_positive]), score[~is_positive]).mean()
        for score, is_positive in _one_against_rest(results)
    ]
    return float(np.mean(areas))


def _delong_interval(results: Evaluation) -> Interval | None:
    """From each row's influence on the area. A row's influences on the classes' areas add up."""
    if results.confusion.sum(axis=1).min() < 2:
        return None
    areas, influence = [], np.zeros(results.confusion.sum())
    for score, is_positive in _one_against_rest(results):
        positives, negatives = score[is_positive], score[~is_positive]
        beats, is_beaten = (
            _share_below(positives, negatives),
            1 - _share_below(negatives, positives),
        )
        areas.append(beats.mean())
        for rows, share in ((is_positive, beats), (~is_positive, is_beaten)):
            influence[rows] += (share - areas[-1]) / np.sqrt(len(share) * (len(share) - 1))
    error = float(np.linalg.norm(influence)) / len(areas)
    # Where the classes don't overlap at all, an interval of no width would claim certainty.
    if not error:
        return None
    area, half = float(np.mean(areas)), NormalDist().inv_cdf((1 + LEVEL) / 2) * error
    return max(area - half, 0.0), min(area + half, 1.0)


def _one_against_rest(results: Evaluation) -> Iterator[tuple[Array, Array]]:
    """For each class, or the second of two: the labelled rows' scores, and which are of it."""
    label, score = results.label, results.score
    for code, column in [(1, score)] if score.ndim == 1 else enumerate(score.T):
        yield column, label == code


def _share_below(scores: Array, others: Array) -> Array:
    """For each score, the share of the others that are lower. A tie counts as half."""
    ordered = np.sort(others)
    twice = ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")
    return np.asarray(twice / (2 * len(ordered)))


AUC = Metric(
    name="auc",
    direction="max",
    range=FRACTION,
    needs=("labels", "scores"),
    compute=_area,
    interval=_delong_interval,
    title="area under the ROC curve",
    definition="the chance that a row of a class scores higher for it than a row of another does; "
    "at 1 it always does, and 0.5 is guessing",
)
