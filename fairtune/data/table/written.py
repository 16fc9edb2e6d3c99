"""How a model's training file wrote its features."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Written:
    """Saved with the model, so that a few new rows are read as the whole file was."""

    headers: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    signs: dict[str, str] = field(default_factory=dict)
    """The currency and percent signs that each column had."""
    decimal: str | None = None
    separator: str | None = None
