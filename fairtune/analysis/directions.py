"""Which way each of a sweep's metrics is better."""

from collections.abc import Iterable

from fairtune.metrics import DIRECTIONS, Direction
from fairtune.spec.model import StudySpec

GAPS = ("rd", "eo")
_BY_ATTRIBUTE = (*GAPS, "unbiased_accuracy", "worst_group_accuracy", "conflicting_accuracy")


def split_metric(metric: str) -> tuple[str, str | None]:
    """`rd_sex` is rd for the attribute sex; any other name has no attribute."""
    for plain in _BY_ATTRIBUTE:
        if metric.startswith(f"{plain}_"):
            return plain, metric.removeprefix(f"{plain}_")
    return metric, None


def is_fraction(metric: str) -> bool:
    """A trainer's own numbers need not be."""
    return split_metric(metric)[0] in DIRECTIONS


def directions_of(studies: Iterable[StudySpec], measured: Iterable[str]) -> dict[str, Direction]:
    """A trainer's own number has a direction only where a study's objectives give it one."""
    known = {name: DIRECTIONS[split_metric(name)[0]] for name in measured if is_fraction(name)}
    declared = {name: way for study in studies for name, way in study.objectives.items()}
    return DIRECTIONS | known | declared
