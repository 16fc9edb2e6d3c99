"""A table's own words for a missing cell."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.data.encoding import MISSING
from fairtune.data.table.column import Column, value_keys
from fairtune.data.table.numbers import Numbers
from fairtune.data.table.reader import Table
from fairtune.findings import Finding
from fairtune.findings.data import unused_missing_words

MissingWords = Mapping[str, Sequence[str]]
"""The words by `column_key`, with those of all columns under `EVERY_COLUMN`."""
EVERY_COLUMN = ""


def with_missing(table: Table, words: MissingWords) -> Table:
    """The table with the cells that hold these words made empty."""
    if not words:
        return table

    def blanked(key: str, column: Column) -> Column:
        own = [*words.get(EVERY_COLUMN, ()), *words.get(key, ())]
        return column.blank(_holds(column, own)) if own else column

    columns, unread = (
        {key: blanked(key, column) for key, column in each.items()}
        for each in (table.columns, table.unread)
    )
    return replace(table, columns=columns, unread=unread)


def unused_words(table: Table, words: MissingWords) -> list[Finding]:
    """Find the words that no cell has, since they may be misspelt."""
    columns = table.unread | table.columns
    unused = [
        word
        for key, own in words.items()
        for word, word_key in zip(own, value_keys(own), strict=True)
        if word_key != MISSING
        and not any(
            _holds(columns[each], [word]).any() for each in columns if key in (EVERY_COLUMN, each)
        )
    ]
    return [unused_missing_words(unused)] if unused else []


def _holds(column: Column, words: Sequence[str]) -> Array:
    """By text. A number counts however it is spelt, as -999 does in `-999.000`."""
    keys = value_keys(words)
    found = column.keys.isin(keys).to_numpy()
    numbers = pd.to_numeric(keys, errors="coerce").dropna().to_numpy(float)
    return np.asarray(found | Numbers(column).may_be(numbers) if numbers.size else found)
