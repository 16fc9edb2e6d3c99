"""One table from the files of several splits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.core.errors import InputError, quoted
from fairtune.core.spelling import spelled
from fairtune.data.dataset import SPLITS
from fairtune.data.table.clusters import rows_apart
from fairtune.data.table.column import COLUMNS_LISTED, Column, listed
from fairtune.data.table.reader import Table
from fairtune.findings.data import extra_columns


def stacked(tables: Sequence[Table]) -> Table:
    """The tables' rows in turn. Raises `InputError` if one lacks a column of the first."""
    first, *others = tables
    if not others:
        return first
    findings = list(first.findings)
    for table in others:
        name = Path(table.source).name
        if lacking := _headers_not_in(first, table):
            raise InputError(
                f"{table.source}: it lacks {listed(lacking, COLUMNS_LISTED)}, which "
                f"{Path(first.source).name} has; add what it lacks, or list it in "
                f"{spelled('data.drop')}"
            )
        findings += [each.about(name) for each in table.findings]
        if extra := _headers_not_in(table, first):
            findings.append(extra_columns(extra, name))
    sizes = [len(each.rows) for each in tables]
    sources = pd.Index([each.source for each in tables])
    files = pd.Categorical.from_codes(np.arange(len(tables)).repeat(sizes), sources)
    separators = {each.separator for each in tables} - {None}
    return replace(
        first,
        columns={key: _joined([t.columns[key] for t in tables], files) for key in first.columns},
        unread={
            key: _joined([each.unread.get(key) or _empty(each) for each in tables], files)
            for key in first.unread
        },
        separator=separators.pop() if len(separators) == 1 else None,
        findings=tuple(findings),
    )


def splits_of_files(column: Column, paths: Mapping[str, str]) -> Array:
    """Each row's index into `SPLITS`, by the file that it came from. `paths` are by split."""
    if column.files is None:
        return np.zeros(len(column.rows), np.int64)
    return np.take([SPLITS.index(split) for split in paths], column.files.codes)


def check_in_one_file(column: Column, unit: Array, noun: str) -> None:
    """Raise `InputError` if a cluster or bag, which the column names, has rows in two files."""
    if column.files is None:
        return
    strays, first = rows_apart(unit, column.files.codes)
    if strays.size:
        second, count = int(strays[0]), len(np.unique(unit[strays]))
        more = f", and {count - 1:,} more are in two files" if count > 1 else ""
        raise InputError(
            f"{column.source}: column {quoted(column.header)}: {noun} {column.cell(second)} is in "
            f"both {column.row(first[0])} and {column.row(second)}{more}; put all its rows "
            "in one file, or if each file numbers its own, make the ids differ"
        )


def _headers_not_in(table: Table, other: Table) -> list[str]:
    return [each.header for key, each in table.columns.items() if key not in other.columns]


def _empty(table: Table) -> Column:
    return Column.of(table.source, "", table.rows, pd.Series([""] * len(table.rows), dtype="str"))


def _joined(columns: Sequence[Column], files: "pd.Categorical[Any]") -> Column:
    texts = pd.concat([each.texts for each in columns], ignore_index=True)
    stored = np.concatenate([each.stored for each in columns])
    starts = np.cumsum([0, *(len(each.texts) for each in columns[:-1])])
    codes = np.concatenate([each.codes + at for each, at in zip(columns, starts, strict=True)])
    # The number 1.125 and the text 1.125 stay apart: the text may be in thousands.
    same, _ = pd.factorize(2 * pd.factorize(texts)[0] + np.isnan(stored))
    distinct = np.unique(same, return_index=True)[1]
    return replace(
        columns[0],
        rows=np.concatenate([each.rows for each in columns]),
        codes=same[codes].astype(np.int32),
        texts=texts.iloc[distinct].reset_index(drop=True),
        stored=stored[distinct],
        files=files,
    )
