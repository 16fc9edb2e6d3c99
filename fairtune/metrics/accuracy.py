"""Accuracy over rows, over bags, and over the cells of group and class."""

import numpy as np

from fairtune.core.counts import Array, Rates
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.rates import ANY_DESIGN, LowestRate, fields_of, interval_of_a_sum
from fairtune.metrics.record import FRACTION, Interval, Metric
from fairtune.metrics.shift import against_the_bias


def _correct(confusion: Array) -> Rates:
    return Rates(np.array([confusion.trace()]), np.array([confusion.sum()]))


def _correct_by_cell(results: Evaluation) -> Rates:
    labelled = results.by_group[:, :-1]
    return Rates(labelled.diagonal(axis1=1, axis2=2).ravel(), labelled.sum(axis=2).ravel())


def _mean_over_cells(results: Evaluation) -> float:
    hits, sizes = _correct_by_cell(results)
    return float((hits / sizes).mean())


def _interval_of_the_mean(results: Evaluation) -> Interval:
    return interval_of_a_sum(_correct_by_cell, results)


def _mean_over_conflicting_cells(results: Evaluation) -> float | None:
    hits, sizes = _correct_by_cell(results)
    conflicting = (hits / sizes)[against_the_bias(results.train_by_group).ravel()]
    return float(conflicting.mean()) if conflicting.size else None


_ROWS = LowestRate(lambda results: _correct(results.confusion))
_BAGS = LowestRate(lambda results: _correct(np.asarray(results.counts.weighted_bags)))
_CELLS = LowestRate(_correct_by_cell)

ACCURACY = Metric(
    name="accuracy",
    direction="max",
    range=FRACTION,
    needs=("labels",),
    **fields_of(_ROWS),
    definition="the share of labelled rows that are predicted rightly; at 1, all are",
)

BAG_ACCURACY = Metric(
    name="bag_accuracy",
    direction="max",
    range=FRACTION,
    needs=("bags",),
    compute=_BAGS.compute,
    interval=_BAGS.interval,
    **ANY_DESIGN,
    title="accuracy on bags",
    definition="the share of bags, such as households, whose label is predicted rightly; "
    "at 1, all are",
)

UNBIASED_ACCURACY = Metric(
    name="unbiased_accuracy",
    direction="max",
    range=FRACTION,
    needs=("labels",),
    by_attribute=True,
    compute=_mean_over_cells,
    interval=_interval_of_the_mean,
    **ANY_DESIGN,
    definition="the mean accuracy over all combinations of group and class; at 1, all are perfect",
)

WORST_GROUP_ACCURACY = Metric(
    name="worst_group_accuracy",
    direction="max",
    range=FRACTION,
    needs=("labels",),
    by_attribute=True,
    **fields_of(_CELLS),
    title="worst group's accuracy",
    definition="the lowest accuracy in any combination of group and class; at 1, all are perfect",
)

CONFLICTING_ACCURACY = Metric(
    name="conflicting_accuracy",
    direction="max",
    range=FRACTION,
    needs=("labels", "train"),
    by_attribute=True,
    compute=_mean_over_conflicting_cells,
    definition="the accuracy on the combinations that are rare in the training data; "
    "at 1, the bias misleads the model on none of them",
)
