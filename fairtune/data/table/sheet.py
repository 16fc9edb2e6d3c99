"""What every file format gives the reader, and the limits on its size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fairtune.core.counts import Array
from fairtune.core.errors import InputError
from fairtune.core.spelling import spelled
from fairtune.data.table.column import listed
from fairtune.findings import Finding

HEAD_ROWS = 100
MAX_ROWS = 10_000_000
MAX_COLUMNS = 2000

OVERFLOWS = -1
"""The width of a row that has something in a cell past the header's end."""
SPACES = " "
"""As a separator, any run of spaces and tabs."""


@dataclass(frozen=True)
class Header:
    """The names of a sheet's columns, and where its rows start."""

    names: list[str]
    start: int
    """How many rows come before the first row of data."""
    is_in_file: bool = True
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Body:
    cells: pd.DataFrame
    """Text, or floats where the file stores numbers. Columns are labelled by place."""
    rows: Array
    """Each row's number, for messages."""
    widths: Array | None = None
    """In a text file, how many cells each row has."""


@dataclass(frozen=True)
class Sheet:
    name: str
    head: list[list[str]]
    """The first rows, to find the header in."""
    body: Callable[[Header, Sequence[int]], Body]
    """The rows under that header, in those columns."""
    separator: str | None = None
    has_names: bool = False
    """Whether the format itself names the columns. `head` then has those names alone."""
    nested: Sequence[int] = ()
    """The places of the columns that hold lists, records or bytes, and so can't be read."""
    nominal: Sequence[str] = ()
    """The columns that the file declares to be categories."""
    column_numbers: Sequence[int] | None = None
    """Each place's column in the file, from 1, where empty ones were passed over."""
    by_spaces: "Sheet | None" = None
    """The same text, taken to be separated by `SPACES`."""


def check_size(path: Path, rows: int = 0, columns: int = 0) -> None:
    for count, limit, noun in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise InputError(f"{path}: the table is over the limit of {limit:,} {noun}")


def nested_error(path: Path, names: Sequence[str]) -> InputError:
    """The error for columns that are among a sheet's `nested` ones."""
    subject = f"column {listed(names)} holds"
    if len(names) > 1:
        subject = f"each of the columns {listed(names, len(names))} holds"
    return InputError(
        f"{path}: {subject} lists, records or bytes; list it in {spelled('data.drop')}"
    )
