"""Text files whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import clevercsv
import numpy as np
import pandas as pd

from fairtune.core.errors import InputError
from fairtune.data.table.sheet import (
    HEAD_ROWS,
    MAX_ROWS,
    OVERFLOWS,
    SPACES,
    Body,
    Header,
    Sheet,
    check_size,
)
from fairtune.data.table.table_file import TableFile

_HEAD_CHARACTERS = 1_000_000
_SNIFFED_CHARACTERS = 50_000
_SEPARATORS = [",", ";", "\t", "|"]


def open_text(file: TableFile, encoding: str) -> Sheet:
    """The file as one sheet, by the separator that CleverCSV finds."""
    file.check_lines()
    with file.text(encoding) as text:
        start = text.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
    lines = [line + "\n" for line in start.split("\n")[: 2 * HEAD_ROWS]]
    sample = "".join(line for line in lines if line.strip())[:_SNIFFED_CHARACTERS]
    if "\0" in sample:
        raise file.not_decodable(encoding)
    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS) if sample else None

    def separated_by(separator: str) -> Sheet:
        head = list(islice(_records(file.path, lines, separator), HEAD_ROWS))
        return Sheet(file.path.name, head, partial(_body, file, encoding, separator), separator)

    sheet = separated_by((dialect and dialect.delimiter) or ",")
    try:
        return replace(sheet, by_spaces=separated_by(SPACES))
    except InputError:
        # Its lines are too long to be cells, and have no spaces.
        return sheet


def _body(
    file: TableFile, encoding: str, separator: str, header: Header, places: Sequence[int]
) -> Body:
    named = len(header.names)
    with file.text(encoding) as text:
        if text.read(1) != "\ufeff":
            text.seek(0)
        # pandas pads short rows, so it can't tell a stray separator from an empty last cell.
        records = islice(_records(file.path, text, separator), header.start, MAX_ROWS + HEAD_ROWS)
        widths = np.fromiter((_width(record, named) for record in records), np.int32)
        check_size(file.path, rows=len(widths))
        text.seek(0)
        try:
            cells = pd.read_csv(
                text,
                sep=r"\s+" if separator == SPACES else separator,
                header=None,
                names=list(range(named)),
                index_col=False,
                usecols=list(places),
                skiprows=header.start - header.is_in_file,
                dtype="str",
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            ).iloc[int(header.is_in_file) :]
        except pd.errors.ParserError:
            raise _open_quote(file.path, header.start + len(widths)) from None
    return Body(cells, np.arange(len(cells)) + header.start + 1, widths)


def _records(path: Path, lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines)
    row = 1
    try:
        for record in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            yield record
            row += 1
    except csv.Error:
        raise _open_quote(path, row) from None


def _width(record: list[str], named: int) -> int:
    return OVERFLOWS if len(record) > named and "".join(record[named:]).strip() else len(record)


def _open_quote(path: Path, row: int) -> InputError:
    return InputError(
        f"{path}: row {row}: a quote is never closed, "
        f"or a cell is over the limit of {csv.field_size_limit():,} characters"
    )
