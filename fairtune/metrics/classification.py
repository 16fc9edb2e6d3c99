"""The usual figures of a classifier over all rows: precision, recall, F1 and their kin."""

import math
from statistics import NormalDist

import numpy as np

from fairtune.core.counts import Array, Rates
from fairtune.metrics.binomial import gap_p_value, gap_score
from fairtune.metrics.effective import Effective, misses, rounded_down, rounded_up
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.rates import ANY_DESIGN, LowestRate, fields_of, interval_of_a_sum
from fairtune.metrics.record import FRACTION, Interval, Metric


def _second_of(outcomes: Array) -> Rates:
    return Rates(outcomes[1:], outcomes.sum(keepdims=True))


def _selected(results: Evaluation) -> Rates:
    return _second_of(results.counts.weighted.reshape(-1, 2).sum(axis=0))


def _overlap(results: Evaluation) -> Rates:
    """Jaccard's index: true positives among the rows that are positive or predicted so."""
    (_, false_positives), (false_negatives, hits) = results.confusion
    return _second_of(np.array([false_positives + false_negatives, hits]))


def _recalls(results: Evaluation) -> Rates:
    return Rates(results.confusion.diagonal(), results.confusion.sum(axis=1))


_SELECTED = LowestRate(_selected)
_REJECTED = LowestRate(lambda results: misses(_selected(results)))
_OVERLAP = LowestRate(_overlap)


def _f1_from(overlap: float) -> float:
    return 2 * overlap / (1 + overlap)


def _f1_interval(results: Evaluation) -> Interval:
    low, high = _OVERLAP.interval(results)
    return _f1_from(low), _f1_from(high)


def _mean_recall(results: Evaluation) -> float:
    hits, sizes = _recalls(results)
    return float((hits / sizes).sum() / len(hits))


def _false_and_true_positives(recalls: Rates) -> tuple[Rates, Rates]:
    """The mean of two recalls is above b where the first minus the second is below 1 - 2b."""
    hits, sizes = recalls
    return misses(Rates(hits[:1], sizes[:1])), Rates(hits[1:], sizes[1:])


def _hoeffding_bound(recalls: Rates, bound: float) -> float:
    """A p-value for the mean of any number of rates. It is valid at any size, and cautious."""
    excess = max(float((recalls.hits / recalls.sizes - bound).sum()), 0)
    return math.exp(-2 * excess**2 / (1 / recalls.sizes).sum())


def _mean_recall_margin(results: Evaluation, bound: float) -> float:
    recalls = Effective(_recalls, results).summed(np.ones(len(results.confusion)))
    if len(recalls.hits) == 2:
        return float(gap_score(*_false_and_true_positives(recalls), 1 - 2 * bound)[0])
    return -NormalDist().inv_cdf(min(max(_hoeffding_bound(recalls, bound), 1e-300), 1 - 1e-12))


def _mean_recall_test(results: Evaluation, bound: float) -> float:
    effective = Effective(_recalls, results)
    if effective.are_too_few:
        return math.nan
    recalls = effective.summed(np.ones(len(results.confusion)))
    if len(recalls.hits) > 2 or _mean_recall(results) <= bound:
        return _hoeffding_bound(recalls, bound)
    false, true = _false_and_true_positives(recalls)
    a, b, c, d = np.concatenate([*rounded_up(false), *rounded_down(true)]).tolist()
    return gap_p_value(a, b, c, d, 1 - 2 * bound)


PRECISION = Metric(
    name="precision",
    direction="max",
    range=FRACTION,
    needs=("labels", "two classes"),
    **fields_of(LowestRate(lambda results: _second_of(results.confusion[:, 1]))),
    definition="the share of positive predictions that are right; at 1, all are",
)

RECALL = Metric(
    name="recall",
    other_names=("true_positive_rate",),
    direction="max",
    range=FRACTION,
    needs=("labels", "two classes"),
    **fields_of(LowestRate(lambda results: _second_of(results.confusion[1]))),
    definition="the share of positive rows that are predicted positive; at 1, none is missed",
)

F1 = Metric(
    name="f1",
    direction="max",
    range=FRACTION,
    needs=("labels", "two classes"),
    # F1 rises with Jaccard's index, which is a binomial rate and so has an exact test.
    compute=lambda results: _f1_from(_OVERLAP.compute(results)),
    interval=_f1_interval,
    test=lambda results, bound: _OVERLAP.test(results, bound / (2 - bound)),
    margin=lambda results, bound: _OVERLAP.margin(results, bound / (2 - bound)),
    **ANY_DESIGN,
    title="F1 score",
    definition="the harmonic mean of precision and recall; at 1, both are perfect",
)

BALANCED_ACCURACY = Metric(
    name="balanced_accuracy",
    direction="max",
    range=FRACTION,
    needs=("labels",),
    compute=_mean_recall,
    interval=lambda results: interval_of_a_sum(_recalls, results),
    test=_mean_recall_test,
    margin=_mean_recall_margin,
    **ANY_DESIGN,
    definition="the mean over classes of the share that is predicted rightly; at 1, all rows are",
)

SELECTION_RATE = Metric(
    name="selection_rate",
    direction="min",
    range=FRACTION,
    needs=("two classes",),
    compute=_SELECTED.compute,
    interval=_SELECTED.interval,
    test=lambda results, bound: _REJECTED.test(results, 1 - bound),
    margin=lambda results, bound: _REJECTED.margin(results, 1 - bound),
    opposite_test=_SELECTED.test,
    opposite_margin=_SELECTED.margin,
    **ANY_DESIGN,
    definition="the share of all rows that are predicted positive; at 0, none is",
)
