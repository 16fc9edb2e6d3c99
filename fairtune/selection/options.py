"""The options of `pareto`, `report` and `export`, as the user gave them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Options:
    """A question about a sweep, before it is checked against the results."""

    metric: str
    """Empty for the default."""
    against: str | None = None
    maximum: float | None = None
    limits: Sequence[str] = ()
    confidence: float | None = None
    studies: Sequence[str] = ()
    where: Mapping[str, Any] = field(default_factory=dict)
    minimum: float | None = None
    adjust: bool | None = None
    """None leaves it to each study's own `adjust`."""
    by_group: bool = False

    @property
    def has_limits(self) -> bool:
        return bool(self.limits) or self.maximum is not None or self.minimum is not None


def as_list(given: str | Sequence[str]) -> list[str]:
    """An argument that takes one text or several, as a list."""
    return [given] if isinstance(given, str) else list(given)
