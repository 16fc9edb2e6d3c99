"""Every metric as one record, and the measuring of a model by them. Undefined is None, never 0."""

from typing import Any

from fairtune.core.scores import Scores
from fairtune.metrics import measuring
from fairtune.metrics.catalog import BUILT_IN, Catalog, is_reserved
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.measuring import (
    compute_metrics,
    curve_metrics,
    mean_over_seeds,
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


# BRIDGE: goes once `measuring.figures` names each attribute's figure by `Metric.name_for`.
def measure(scores: Scores, *given: Any, **named: Any) -> Metrics:
    """`measuring.measure`, with each attribute's `accuracy_gap` under its right name."""
    attributes = scores.truth.vocabulary.attributes
    right = {f"accuracy_gap_{each}": f"accuracy_gap_by_{each}" for each in attributes}
    found = measuring.measure(scores, *given, **named)
    return {right.get(name, name): value for name, value in found.items()}
