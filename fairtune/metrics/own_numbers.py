"""The names that a trainer's own numbers may have.

A trainer's number keeps its meaning when a later built-in metric takes its name. So these lists
never grow: they hold the metrics that runs of every format are measured by.
"""

from fairtune.metrics.record import Metric

_PLAIN = ("accuracy", "bag_accuracy")
_BY_ATTRIBUTE = ("rd", "eo", "unbiased_accuracy", "worst_group_accuracy", "conflicting_accuracy")
_FROM_IMAGE_TRAINERS = ("in_distribution_accuracy", "feature_similarity")


def is_reserved(name: str) -> bool:
    """Whether a trainer's own number may not have this name: a metric's, or one like `rd_sex`."""
    prefixes = tuple(f"{each}_" for each in (*_BY_ATTRIBUTE, "accuracy_gap"))
    return name in (*_PLAIN, *_BY_ATTRIBUTE) or (name.startswith(prefixes) and name not in prefixes)


def is_always_built_in(name: str) -> bool:
    """Whether a figure of this name is the built-in metric, whoever reported it."""
    return name in _FROM_IMAGE_TRAINERS or is_reserved(name)


def is_in_every_format(name: str, metric: Metric) -> bool:
    """Whether every stored run was measured by this metric, under this name."""
    return name == metric.name and metric.plain_name in (*_PLAIN, *_BY_ATTRIBUTE)
