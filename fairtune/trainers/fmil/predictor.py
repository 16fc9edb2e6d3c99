"""A stored model, applied to encoded rows. It needs no PyTorch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairtune.counts import Array
from fairtune.data.dataset import TableRows
from fairtune.trainers.protocol import Weights

_ROWS_AT_ONCE = 8192


class TablePredictor:
    """An FMIL network's two layers, in NumPy."""

    def __init__(self, weights: Weights, about: Mapping[str, Any]) -> None:
        self.threshold: float = about["settings"]["threshold"]
        # In double precision, a row's class doesn't depend on the rows that come with it.
        self._weights = {name: array.astype(np.float64) for name, array in weights.items()}

    def scores(self, table: TableRows) -> Array:
        """Each row's probability of being positive."""
        numbers, codes = table.numbers, table.codes
        starts = range(0, len(numbers), _ROWS_AT_ONCE)
        slices = (slice(start, start + _ROWS_AT_ONCE) for start in starts)
        logits = [self._logits(numbers[rows], codes[rows]) for rows in slices]
        return np.asarray(np.exp(-np.logaddexp(0, -np.concatenate([[], *logits]))))

    def _logits(self, numbers: Array, codes: Array) -> Array:
        of_numbers, of_categories = np.split(self._weights["hidden.weight"].T, [numbers.shape[1]])
        hidden = numbers @ of_numbers + self._weights["hidden.bias"]
        for column in codes.T:
            hidden += of_categories[column]
        logits = np.maximum(hidden, 0) @ self._weights["output.weight"][0]
        return np.asarray(logits + self._weights["output.bias"])
