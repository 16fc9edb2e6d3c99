"""What a search goes by when decision rules, and not its settings, will meet the limits."""

from collections.abc import Iterable

from fairtune.metrics import Metric
from fairtune.metrics.catalog import steering_metric


def is_set_by_rules(metric: Metric) -> bool:
    """Whether a rule changes the figure, which one of scores or from a trainer keeps."""
    return metric.is_computed and "scores" not in metric.needs


def uses_labels(metrics: Iterable[Metric]) -> bool:
    """Whether val's row labels may be used. Goals over bags alone say that they may not."""
    needs = {need for metric in metrics for need in metric.needs}
    return "labels" in needs or "bags" not in needs


def quality_of_scores(metrics: Iterable[Metric]) -> Metric:
    """The metric that tells which run's scores will give the best rules for these goals."""
    return steering_metric(uses_labels(metrics))
