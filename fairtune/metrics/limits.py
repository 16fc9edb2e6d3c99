"""Limits on validation metrics, such as `rd<=0.05`."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from fairtune.core.errors import quoted
from fairtune.metrics import Catalog, Metric

_LIMIT = re.compile(r"([^<>=]+)(<=|>=)([^<>=]+)")
# 0.30 - 0.25 isn't exactly 0.05 in binary, yet that gap meets a limit of 0.05.
_ROUNDING = 1e-12


def check_bound(metric: Metric, bound: float) -> None:
    """Raise `ValueError` if a limit's bound is no value that the metric can have."""
    low, high = metric.range
    where = f"the limit on {metric.plain_name.rstrip('_')} is {bound:g}"
    if metric.is_fraction and not low <= bound <= high:
        raise ValueError(
            f"{where}, but such metrics are fractions from 0 to 1: five points is 0.05"
        )
    if bound < low or bound > high:
        raise ValueError(f"{where}, but it runs from {low:g} to {high:g}")


@dataclass(frozen=True)
class Limit:
    """An upper or lower bound on a metric."""

    metric: str
    operator: Literal["<=", ">="]
    bound: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.bound):
            raise ValueError(f"the limit on {self.metric} is {self.bound}, which is no number")

    @classmethod
    def parse(cls, text: str, name_of: Callable[[str], str]) -> "Limit":
        """Read a limit; `name_of` gives the name of the metric as written. Raises `ValueError`."""
        malformed = ValueError(
            f"{quoted(text)} is not a limit; write it like 'rd<=0.05' or 'accuracy>=0.8'"
        )
        match = _LIMIT.fullmatch(text.replace("≤", "<=").replace("≥", ">="))
        if match is None:
            raise malformed
        try:
            bound = float(match[3])
        except ValueError:
            raise malformed from None
        if not math.isfinite(bound):
            raise malformed
        return cls(name_of(match[1]), "<=" if match[2] == "<=" else ">=", bound)

    def violation(self, metrics: Mapping[str, float | None]) -> float:
        """How far the limit is broken: 0 or less when it holds. An undefined metric breaks it."""
        value = metrics.get(self.metric)
        if value is None:
            return 1.0
        return (value - self.bound if self.operator == "<=" else self.bound - value) - _ROUNDING

    def holds(self, metrics: Mapping[str, float | None]) -> bool:
        return self.violation(metrics) <= 0

    def __str__(self) -> str:
        return f"{self.metric}{self.operator}{self.bound:.12g}"


def check_not_reversed(limits: Collection[Limit], catalog: Catalog) -> None:
    """Raise `ValueError` for a limit that asks for a bad figure, as `rd>=0.05` does.

    Beside a limit on the same metric's good side it makes a band, which is allowed.
    """
    sides = {(limit.metric, limit.operator) for limit in limits}
    for limit in limits:
        metric = catalog[limit.metric]
        has_a_good_side = metric.direction and not metric.opposite_test
        if has_a_good_side and (limit.metric, metric.operator) not in sides:
            better = "higher" if metric.direction == "max" else "lower"
            raise ValueError(
                f"{limit} asks for a bad figure, since a {better} {limit.metric} is better; "
                f"write {limit.metric}{metric.operator}{limit.bound:g}"
            )
