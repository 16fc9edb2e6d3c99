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
    columns: list[str] = field(default_factory=list)
    """The names of all columns in order, if the file had no header."""
    labels: list[str] = field(default_factory=list)
    """The columns of labels, which new rows may lack."""
    missing: dict[str, list[str]] = field(default_factory=dict)
    """The file's own words for a missing cell, as `with_missing` takes them."""
    ranges: dict[str, list[str]] = field(default_factory=dict)
    """By protected column, the values of its groups that were ranges of numbers."""
