"""Every metric as one record, and the measuring of a model by them. Undefined is None, never 0."""

from fairtune.metrics.catalog import BUILT_IN, Catalog, is_reserved
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.measuring import (
    compute_metrics,
    curve_metrics,
    mean_over_seeds,
    measure,
    shift_metrics,
)
from fairtune.metrics.record import Direction, Interval, Metric, Metrics
from fairtune.metrics.shift import conflicts

__all__ = [
    "BUILT_IN",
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
]
