"""A study's objectives and limits: which metrics they name, and whether the data can give them."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from fairtune.data.settings import DataSettings
from fairtune.errors import match_name, quoted
from fairtune.limits import Limit
from fairtune.metrics import DIRECTIONS, LABEL_FREE, Direction, direction_of, split_metric
from fairtune.spec.places import Given
from fairtune.trainers.own.interface import OWN_METRIC


def read_goals(
    objectives: Given,
    limits: Given,
    data: DataSettings,
    *,
    own: bool,
    is_default: bool,
    plugins: Given,
) -> tuple[dict[str, Direction], list[Limit]]:
    """Check a study's objectives and limits. `plugins` holds the code of the user's metrics."""
    written = objectives.value
    if is_default and not data.has_instance_labels:
        written = [("bag_accuracy", None), ("rd", None)]
    with objectives.place.blamed():
        directions = read_objectives(written, own)
        for metric in directions:
            check_measurable(metric, data)
    with limits.place.blamed():
        bounds = read_limits(limits.value, directions, own)
        for limit in bounds:
            check_measurable(limit.metric, data)
    return directions, bounds


def read_objectives(written: Iterable[tuple[str, str | None]], own: bool) -> dict[str, Direction]:
    """`own` says that the trainer may report metrics of its own. Raises `ValueError`."""
    objectives: dict[str, Direction] = {}
    for name, stated in written:
        try:
            metric = _metric_named(name, own and stated is not None)
        except ValueError as error:
            advice = ". A trainer's own metric needs its direction: {rd: min, cost: min}"
            raise ValueError(f"{error}{advice if own else ''}") from None
        if metric in objectives:
            raise ValueError(f"{metric} is listed twice")
        direction = direction_of(metric) if stated is None else stated
        is_min = match_name("direction", direction, ["min", "max"]) == "min"
        objectives[metric] = "min" if is_min else "max"
    return objectives


def read_limits(written: Iterable[str], objectives: Mapping[str, object], own: bool) -> list[Limit]:
    limits = []
    for text in written:
        name, *bound = re.split("[<>=≤≥]", text)
        metrics = list(DIRECTIONS)
        if bound and name.strip():
            with suppress(ValueError):
                name = match_name("metric", name, objectives)
            metrics = [_metric_named(name, own)]
        limit = Limit.parse(text, metrics)
        # One attribute's gap is a fraction too.
        Limit(split_metric(limit.metric)[0], limit.operator, limit.bound)
        limits.append(limit)
    return limits


def check_measurable(metric: str, data: DataSettings) -> None:
    plain = split_metric(metric)[0]
    if lack := data.lacks_for(plain):
        raise ValueError(f"{metric} needs {lack}, and {data.name} has none")
    if plain in DIRECTIONS and plain not in LABEL_FREE and not data.has_instance_labels:
        raise ValueError(
            f"{metric} needs instance labels, and data.label names none; "
            f"choose from: {', '.join(LABEL_FREE)}"
        )


def _metric_named(written: str, may_be_own: bool) -> str:
    try:
        return match_name("metric", written, DIRECTIONS)
    except ValueError:
        name = written.strip()
        if may_be_own and OWN_METRIC.fullmatch(name):
            return name
        if direction_of(folded := name.casefold().replace("-", "_")):
            return folded
        if may_be_own:
            raise ValueError(f"{quoted(written)} isn't letters, digits and underscores") from None
        raise
