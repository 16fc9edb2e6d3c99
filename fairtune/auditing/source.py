"""The audited table, from a file or from a DataFrame."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtune.auditing.settings import AuditSettings
from fairtune.core.errors import InputError, quoted, unknown
from fairtune.data.table.columns.cells import Column
from fairtune.data.table.columns.table import Table, with_index_as_columns
from fairtune.data.table.names import column_key
from fairtune.data.table.read.header import GivenNames
from fairtune.data.table.read.reader import read_table

FRAME = "the DataFrame"

Needed = Sequence[tuple[str, str]]
"""Columns, each after whatever asks for it."""


def read_source(
    source: Path | pd.DataFrame, settings: AuditSettings, needed: Needed, optional: Collection[str]
) -> Table:
    """Read these columns; and unless `cluster` is given, the others, to look for keys in them."""
    wanted = set(map(column_key, [*(name for _, name in needed), *optional]))
    seeks_keys = settings.cluster is None
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, needed, wanted, seeks_keys)
    if not source.is_file():
        raise InputError(f"{source}: no such file")
    return read_table(
        source,
        needed,
        is_read=wanted.__contains__,
        keeps_unread=seeks_keys,
        sheet=settings.sheet,
        encoding=settings.encoding,
        columns=GivenNames(settings.columns, [n for n in optional if n == settings.label]),
    )


def _from_frame(frame: pd.DataFrame, needed: Needed, wanted: set[str], all_read: bool) -> Table:
    """Messages number its rows from 1."""
    frame = with_index_as_columns(frame)
    headers = list(map(str, frame))
    keys = list(map(column_key, headers))
    for asker, name in needed:
        if column_key(name) not in keys:
            raise InputError(f"{FRAME}: {asker}: {unknown('column', name, headers)}")
    if twice := [key for key in wanted if keys.count(key) > 1]:
        raise InputError(f"{FRAME}: it has two columns named {quoted(min(twice))}")
    if frame.empty:
        raise InputError(f"{FRAME}: it has no rows")
    rows = np.arange(len(frame)) + 1
    columns = {
        key: Column.of(FRAME, headers[place], rows, _cells(frame.iloc[:, place]))
        for place, key in enumerate(keys)
        if key in wanted or all_read
    }
    unread = {key: columns.pop(key) for key in list(columns) if key not in wanted}
    # In a program, as in a file separated by commas, `1.250` has a decimal point.
    return Table(FRAME, columns, ",", (), unread)


def _cells(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """As doubles or as text, in which every kind of null is blank."""
    if cells.dtype == np.float64:
        return cells
    # By way of text, so that a 32-bit 0.7 is at a threshold of 0.7.
    # Before pandas 3, a null would become the text "None".
    texts = cells.astype("str").mask(cells.isna())
    return texts.astype(float) if pd.api.types.is_float_dtype(cells) else texts
