"""A table's encoded rows as LightGBM takes them: one column for each of the table's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairtune.core.counts import Array
from fairtune.data.dataset import TableRows


def tree_matrix(rows: TableRows, preprocessing: Mapping[str, Any]) -> Array:
    """The numbers, NaN where missing, and then each category's place among its column's."""
    numbers = list(preprocessing["means"])
    matrix = np.empty((len(rows.numbers), len(numbers) + rows.codes.shape[1]), np.float32)
    matrix[:, : len(numbers)] = rows.numbers[:, : len(numbers)]
    for flag, name in enumerate(preprocessing["flagged"], start=len(numbers)):
        matrix[rows.numbers[:, flag] > 0, numbers.index(name)] = np.nan
    sizes = [len(known) for known in preprocessing["categories"].values()]
    places = rows.codes - np.cumsum([0, *sizes])[:-1]
    matrix[:, len(numbers) :] = np.where(rows.codes == rows.categories - 1, np.nan, places)
    return matrix


def categorical_columns(preprocessing: Mapping[str, Any]) -> list[int]:
    """Which columns of `tree_matrix` hold categories."""
    first = len(preprocessing["means"])
    return list(range(first, first + len(preprocessing["categories"])))
