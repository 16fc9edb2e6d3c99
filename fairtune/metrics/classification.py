"""The usual figures of a classifier over all rows: precision, recall, F1 and their kin."""

import numpy as np

from fairtune.core.counts import Array, Rates
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.rates import ANY_DESIGN, LowestRate, RateSum, fields_of, fields_of_a_low_rate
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
_OVERLAP = LowestRate(_overlap)


def _f1_from(overlap: float) -> float:
    return 2 * overlap / (1 + overlap)


def _f1_interval(results: Evaluation) -> Interval:
    low, high = _OVERLAP.interval(results)
    return _f1_from(low), _f1_from(high)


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

FALSE_POSITIVE_RATE = Metric(
    name="false_positive_rate",
    direction="min",
    range=FRACTION,
    needs=("labels", "two classes"),
    **fields_of_a_low_rate(lambda results: _second_of(results.confusion[0])),
    definition="the share of negative rows that are predicted positive; at 0, none is",
)

FALSE_NEGATIVE_RATE = Metric(
    name="false_negative_rate",
    direction="min",
    range=FRACTION,
    needs=("labels", "two classes"),
    **fields_of_a_low_rate(lambda results: _second_of(results.confusion[1, ::-1])),
    definition="the share of positive rows that are predicted negative; at 0, none is",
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
    **fields_of(RateSum(_recalls)),
    definition="the mean over classes of the share that is predicted rightly; at 1, all rows are",
)

SELECTION_RATE = Metric(
    name="selection_rate",
    direction="min",
    range=FRACTION,
    needs=("two classes",),
    **fields_of_a_low_rate(_selected),
    opposite_test=_SELECTED.test,
    opposite_margin=_SELECTED.margin,
    definition="the share of all rows that are predicted positive; at 0, none is",
)
