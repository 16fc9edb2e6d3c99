"""Table columns as model features."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fairtune.core.counts import Array

MAX_CATEGORIES = 1000
MISSING = ""
"""The category of a missing cell."""


@dataclass(frozen=True)
class Encoding:
    """Standard scores for numbers, one-hot for the rest. Plain data, for a model file to hold."""

    means: dict[str, float]
    scales: dict[str, float]
    flagged: list[str]
    """The numbers that train has gaps in. Each gets a further feature, 1 where it is missing."""
    categories: dict[str, list[str]]
    shares: dict[str, list[float]] = field(default_factory=dict)
    """How much of train each of those categories is. Models of format 1 lack this."""

    @classmethod
    def fit(cls, train: pd.DataFrame) -> "Encoding":
        numbers = train.select_dtypes("number")
        categories = {
            name: _commonest(train[name]) for name in train.columns if name not in numbers
        }
        return cls(
            means=_by_column(numbers.mean().fillna(0)),
            scales=_by_column(numbers.std(ddof=0).replace(0, 1).fillna(1)),
            flagged=[name for name in numbers.columns if numbers[name].isna().any()],
            categories=categories,
            shares={name: _shares(train[name], known) for name, known in categories.items()},
        )

    @property
    def one_hot_width(self) -> int:
        """The last feature is shared by all categories that aren't listed."""
        return sum(map(len, self.categories.values())) + 1

    def numbers(self, table: pd.DataFrame) -> Array:
        """A missing number becomes train's mean."""
        scores = (table[list(self.means)] - pd.Series(self.means)) / pd.Series(self.scales)
        columns = [scores.fillna(0), table[self.flagged].isna()]
        return np.ascontiguousarray(np.hstack([each.to_numpy(np.float32) for each in columns]))

    def codes(self, table: pd.DataFrame) -> Array:
        codes = np.empty((len(table), len(self.categories)), np.int32)
        start = 0
        for index, (name, known) in enumerate(self.categories.items()):
            place = pd.Index(known).get_indexer(pd.Index(table[name]))
            codes[:, index] = np.where(place < 0, self.one_hot_width - 1, start + place)
            start += len(known)
        return codes


def _by_column(figures: "pd.Series[float]") -> dict[str, float]:
    return {str(name): float(value) for name, value in figures.items()}


def _commonest(column: "pd.Series[str]") -> list[str]:
    counts = {str(value): count for value, count in column.value_counts().items() if count}
    return sorted(sorted(counts, key=lambda value: (-counts[value], value))[:MAX_CATEGORIES])


def _shares(column: "pd.Series[str]", known: list[str]) -> list[float]:
    counts = {str(value): count for value, count in column.value_counts().items()}
    return [round(counts[value] / len(column), 4) for value in known]
