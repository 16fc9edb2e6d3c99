"""From encoded features back to a table's columns: its numbers first, and then its categories."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fairtune.core.counts import Array
from fairtune.data.dataset import TableRows


def column_headers(preprocessing: Mapping[str, Any]) -> list[str]:
    """The feature columns, as the training file spelt them."""
    spelt = preprocessing.get("written", {}).get("headers", {})
    return [spelt.get(key, key) for key in (*preprocessing["means"], *preprocessing["categories"])]


def columns_of_numbers(preprocessing: Mapping[str, Any]) -> Array:
    """The column that each of `TableRows.numbers` comes from. One with gaps gives two."""
    place = {key: index for index, key in enumerate(preprocessing["means"])}
    return np.array([*place.values(), *(place[key] for key in preprocessing["flagged"])], int)


def rows_at(rows: TableRows, places: Array | slice) -> TableRows:
    """Some of the rows."""
    return replace(rows, numbers=rows.numbers[places], codes=rows.codes[places])
