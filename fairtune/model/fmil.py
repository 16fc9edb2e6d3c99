"""A stored FMIL network, applied to a table's rows. It needs no PyTorch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairtune.core.counts import Array
from fairtune.core.tensors import Weights
from fairtune.data.encoded_columns import TableRows, columns_of_numbers, rows_at

_ROWS_AT_ONCE = 8192


class FmilPredictor:
    """An FMIL network's two layers, in NumPy."""

    def __init__(self, weights: Weights, about: Mapping[str, Any]) -> None:
        self.threshold: float = about["settings"]["threshold"]
        # In double precision, a row's class doesn't depend on the rows that come with it.
        self._weights = {name: array.astype(np.float64) for name, array in weights.items()}
        self._preprocessing = about["preprocessing"]

    def scores(self, table: TableRows) -> Array:
        """Each row's probability of being positive."""
        starts = range(0, len(table.numbers), _ROWS_AT_ONCE)
        slices = (slice(start, start + _ROWS_AT_ONCE) for start in starts)
        logits = [self._logits(rows_at(table, rows)) for rows in slices]
        return np.asarray(np.exp(-np.logaddexp(0, -np.concatenate([[], *logits]))))

    def contributions(self, rows: TableRows) -> Array:
        """What each column adds to a row's log-odds, against train's average row.

        By (row, column): the numbers come first, and then the categories. These are integrated
        gradients (Sundararajan et al., 2017), which one hidden layer gives in closed form.
        """
        of_numbers, of_categories = self._first_layer(rows)
        averages = self._average_inputs(of_categories)
        hidden, baseline = self._hidden(rows), sum(averages, self._weights["hidden.bias"])
        # The share of the straight way from the average row along which each unit is active.
        length = np.maximum(np.abs(hidden) + np.abs(baseline), np.finfo(float).tiny)
        active = (np.maximum(hidden, 0) + np.maximum(baseline, 0)) / length
        gradient = active * self._weights["output.weight"][0]

        numbers = len(self._preprocessing["means"])
        added = np.zeros((numbers + len(averages), len(hidden)))
        by_feature = (of_numbers @ gradient.T) * rows.numbers.T
        np.add.at(added, columns_of_numbers(self._preprocessing), by_feature)
        for column, (codes, average) in enumerate(zip(rows.codes.T, averages, strict=True)):
            added[numbers + column] = np.vecdot(gradient, of_categories[codes] - average)
        return added.T

    def _average_inputs(self, of_categories: Array) -> list[Array]:
        """What each column of categories adds to the hidden layer, on average over train."""
        averages, start = [], 0
        for name, known in self._preprocessing["categories"].items():
            even = np.ones(len(known)) / len(known)
            shares = np.array(self._preprocessing["shares"].get(name, even))
            listed, other = of_categories[start : start + len(known)], of_categories[-1]
            averages.append(shares @ listed + (1 - shares.sum()) * other)
            start += len(known)
        return averages

    def _first_layer(self, rows: TableRows) -> list[Array]:
        """The weights of the numbers, and those of the categories."""
        return np.split(self._weights["hidden.weight"].T, [rows.numbers.shape[1]])

    def _hidden(self, rows: TableRows) -> Array:
        """The hidden layer before its ReLU."""
        of_numbers, of_categories = self._first_layer(rows)
        hidden = rows.numbers @ of_numbers + self._weights["hidden.bias"]
        for column in rows.codes.T:
            hidden += of_categories[column]
        return np.asarray(hidden)

    def _logits(self, rows: TableRows) -> Array:
        logits = np.maximum(self._hidden(rows), 0) @ self._weights["output.weight"][0]
        return np.asarray(logits + self._weights["output.bias"])
