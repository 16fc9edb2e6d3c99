"""Table columns as model features."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairtune.counts import Array


@dataclass(frozen=True)
class Encoding:
    """Standard scores for numbers, one-hot for the rest. Plain data, for a model file to hold."""

    means: dict[str, float]
    scales: dict[str, float]
    categories: dict[str, list[str]]

    @classmethod
    def fit(cls, train: pd.DataFrame) -> "Encoding":
        numbers = train.select_dtypes("number")
        return cls(
            means={name: float(numbers[name].mean()) for name in numbers.columns},
            scales={name: float(numbers[name].std(ddof=0)) or 1.0 for name in numbers.columns},
            categories={
                name: sorted(train[name].unique()) for name in train.columns if name not in numbers
            },
        )

    def apply(self, table: pd.DataFrame) -> Array:
        """A category that train lacks sets none of its column's features."""
        scores = [(table[name] - mean) / self.scales[name] for name, mean in self.means.items()]
        one_hot = [
            pd.Index(known).get_indexer(pd.Index(table[name]))[:, None] == np.arange(len(known))
            for name, known in self.categories.items()
        ]
        return np.column_stack([*scores, *one_hot]).astype(np.float32)
