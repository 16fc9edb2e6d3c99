"""CSV and TSV files, plain or gzipped."""

import csv
import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import clevercsv
import numpy as np
import pandas as pd

from fairtune.data.table.sheet import HEAD_ROWS, MAX_ROWS, OVERFLOWS, Body, Sheet, check_size
from fairtune.errors import InputError

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".data")

_HEAD_CHARACTERS = 1_000_000
_SNIFFED_CHARACTERS = 50_000
_SEPARATORS = [",", ";", "\t", "|"]


def open_text(path: Path, encoding: str) -> Sheet:
    with _decoded(path, encoding) as file:
        start = file.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
    lines = [line + "\n" for line in start.split("\n")[: 2 * HEAD_ROWS]]
    sample = "".join(line for line in lines if line.strip())[:_SNIFFED_CHARACTERS]
    if "\0" in sample:
        raise _not_decodable(path, encoding)
    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS) if sample else None
    separator = (dialect and dialect.delimiter) or ","
    head = list(islice(_records(path, lines, separator), HEAD_ROWS))

    def body(header_row: int, places: Sequence[int]) -> Body:
        with _decoded(path, encoding) as file:
            # pandas pads short rows, so it can't tell a stray separator from an empty last cell.
            records = islice(_records(path, file, separator), header_row + 1, MAX_ROWS + HEAD_ROWS)
            named = len(head[header_row])
            widths = np.fromiter((_width(record, named) for record in records), np.int32)
            check_size(path, rows=len(widths))
            file.seek(0)
            try:
                cells = pd.read_csv(
                    file,
                    sep=separator,
                    header=None,
                    names=list(range(named)),
                    index_col=False,
                    usecols=list(places),
                    skiprows=header_row,
                    dtype="str",
                    na_filter=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                )
            except pd.errors.ParserError:
                raise _open_quote(path, header_row + 1 + len(widths)) from None
        return Body(cells.iloc[1:], widths)

    return Sheet(path.name, head, body, separator)


def _records(path: Path, lines: Iterable[str], separator: str) -> Iterator[list[str]]:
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


def _open(path: Path, mode: str, encoding: str | None = None) -> IO[Any]:
    opener: Callable[..., IO[Any]] = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, encoding=encoding)


@contextmanager
def _decoded(path: Path, encoding: str) -> Iterator[IO[str]]:
    try:
        with _open(path, "rt", encoding) as file:
            yield file
    except UnicodeError:
        raise _not_decodable(path, encoding) from None


def _not_decodable(path: Path, encoding: str) -> InputError:
    row = 0
    with _open(path, "rb") as file, suppress(UnicodeError):
        for line in file:
            row += 1
            if "\0" in line.decode(encoding):
                break
    return InputError(
        f"{path}: row {row}: the file isn't {encoding.upper()} text; save it as UTF-8, or name its "
        "encoding in data.encoding, such as cp1252 (Windows) or utf-16"
    )
