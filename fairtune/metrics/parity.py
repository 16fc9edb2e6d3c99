"""Gaps between protected groups: demographic parity and equalized odds."""

from fairtune.metrics.rates import LargestGap
from fairtune.metrics.record import FRACTION, Metric

_OVER_ALL_ROWS = LargestGap(lambda results: results.by_group.sum(axis=1, keepdims=True))
_WITHIN_TRUE_CLASSES = LargestGap(lambda results: results.by_group[:, :-1])

RD = Metric(
    name="rd",
    other_names=("demographic_parity_difference",),
    direction="min",
    range=FRACTION,
    by_attribute=True,
    is_gap=True,
    compute=_OVER_ALL_ROWS.compute,
    interval=_OVER_ALL_ROWS.interval,
    test=_OVER_ALL_ROWS.test,
    margin=_OVER_ALL_ROWS.margin,
    title="gap in prediction rates",
    definition="the largest difference between two groups in how often they get a prediction; "
    "0 is demographic parity, where all get it equally often",
)

EO = Metric(
    name="eo",
    other_names=("equalized_odds_difference",),
    direction="min",
    range=FRACTION,
    needs=("labels",),
    by_attribute=True,
    is_gap=True,
    compute=_WITHIN_TRUE_CLASSES.compute,
    interval=_WITHIN_TRUE_CLASSES.interval,
    test=_WITHIN_TRUE_CLASSES.test,
    margin=_WITHIN_TRUE_CLASSES.margin,
    title="gap in error rates",
    definition="the largest difference between two groups in how often they get a kind of error; "
    "0 is equalized odds, where all have the same error rates",
)
