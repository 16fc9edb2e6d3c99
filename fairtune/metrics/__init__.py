"""Every metric as one record, and the measuring of a model by them. Undefined is None, never 0."""

from fairtune.metrics.catalog import BUILT_IN, DIRECTIONS, Catalog
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.measuring import (
    compute_metrics,
    curve_metrics,
    mean_over_seeds,
    measure,
    shift_metrics,
)
from fairtune.metrics.own_numbers import is_reserved, split_metric
from fairtune.metrics.record import Direction, Interval, Metric, Metrics
from fairtune.metrics.shift import conflicts

__all__ = [
    "BUILT_IN",
    "DIRECTIONS",
    "Catalog",
    "Direction",
    "Evaluation",
    "Interval",
    "Metric",
    "Metrics",
    "compute_metrics",
    "conflicts",
    "curve_metrics",
    "is_reserved",
    "mean_over_seeds",
    "measure",
    "shift_metrics",
    "split_metric",
]

ACCURACY_GAP = "accuracy_gap"
"""The name that `DataSettings.lacks_for` knows the accuracy gaps by."""
