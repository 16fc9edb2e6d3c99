"""What every file format gives the reader, and the limits on its size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fairtune.counts import Array
from fairtune.errors import InputError

HEAD_ROWS = 100
MAX_ROWS = 10_000_000
MAX_COLUMNS = 2000

OVERFLOWS = -1
"""The width of a row that has something in a cell past the header's end."""


@dataclass(frozen=True)
class Body:
    cells: pd.DataFrame
    """Text, or floats where the file stores numbers. Columns are labelled by place."""
    widths: Array | None = None
    """In a text file, how many cells each row has."""


@dataclass(frozen=True)
class Sheet:
    name: str
    head: list[list[str]]
    """The first rows, to find the header in."""
    body: Callable[[int, Sequence[int]], Body]
    """The rows under that header row, in those columns."""
    separator: str | None = None
    first_row: int = 1
    nested: Sequence[int] = ()
    """The places of the columns that hold lists, records or bytes, and so can't be read."""


def check_size(path: Path, rows: int = 0, columns: int = 0) -> None:
    for count, limit, noun in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise InputError(f"{path}: the table is over the limit of {limit:,} {noun}")
