"""Opening a table's file: its first rows to find the header in, then every cell as text."""

import csv
import gzip
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fairtune.errors import InputError, cause, quoted

HEAD_ROWS = 100
MAX_ROWS = 10_000_000
MAX_COLUMNS = 2000

_HEAD_CHARACTERS = 1_000_000
_SNIFFED_CHARACTERS = 50_000
_SEPARATORS = [",", ";", "\t", "|"]
_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".data")
_LONG_LINE = re.compile(r"Expected \d+ fields in line (\d+)")
_OPEN_QUOTE = re.compile(r"EOF inside string starting at row (\d+)")


@dataclass(frozen=True)
class Sheet:
    name: str
    head: list[list[str]]
    body: Callable[[int, Sequence[int] | None], pd.DataFrame]
    """The rows under that header row, in those columns or all. Columns are labelled by place."""
    separator: str | None = None
    first_row: int = 1


def is_table(path: Path) -> bool:
    name = path.name.lower()
    return name.removesuffix(".gz").endswith(_TEXT_SUFFIXES) or name.endswith((".parquet", ".xlsx"))


def open_sheets(path: Path, encoding: str, decimal: str) -> list[Sheet]:
    """Cells stored as numbers are written out with `decimal`, so all formats read alike."""
    if not is_table(path):
        raise InputError(
            f"{path}: expected a file ending in .csv, .tsv or .txt (each may be gzipped), "
            ".parquet or .xlsx"
        )
    if path.suffix.lower() == ".parquet":
        return [_parquet(path, decimal)]
    if path.suffix.lower() == ".xlsx":
        return _workbook(path, decimal)
    return [_text(path, encoding)]


@contextmanager
def explaining_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except pd.errors.ParserError as error:
        if found := _LONG_LINE.search(str(error)):
            raise InputError(f"{path}: {too_long(int(found[1]))}") from None
        if found := _OPEN_QUOTE.search(str(error)):
            raise InputError(f"{path}: row {int(found[1]) + 1}: a quote is never closed") from None
        raise InputError(f"{path}: can't be read as a table: {cause(error)}") from None
    except (
        *(OSError, EOFError, zlib.error, csv.Error, pa.ArrowException),
        # What openpyxl raises for a workbook with missing or malformed parts.
        *(zipfile.BadZipFile, KeyError, SyntaxError, ValueError),
    ) as error:
        raise InputError(f"{path}: can't be read as a table: {cause(error)}") from None


def too_long(row: int) -> str:
    return f"row {row} has more cells than the header; quote any cell that holds the separator"


def check_size(path: Path, rows: int = 0, columns: int = 0) -> None:
    for count, limit, noun in ((rows, MAX_ROWS, "rows"), (columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise InputError(f"{path}: the table is over the limit of {limit:,} {noun}")


def _text(path: Path, encoding: str) -> Sheet:
    with _decoded(path, encoding) as file:
        lines = file.read(_HEAD_CHARACTERS).removeprefix("\ufeff").split("\n")[: 2 * HEAD_ROWS]
    sample = "\n".join(line for line in lines if line.strip())[:_SNIFFED_CHARACTERS]
    if "\0" in sample:
        raise _not_decodable(path, encoding)
    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS) if sample else None
    separator = (dialect and dialect.delimiter) or ","
    records = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    head = list(islice(records, HEAD_ROWS))

    def body(header_row: int, places: Sequence[int] | None) -> pd.DataFrame:
        # A spare column takes in a stray separator at the end of a row.
        width = len(head[header_row]) + (places is None)
        with _decoded(path, encoding) as file:
            return pd.read_csv(
                file,
                sep=separator,
                header=None,
                names=list(range(width)),
                usecols=None if places is None else list(places),
                skiprows=header_row,
                nrows=MAX_ROWS + 2,
                dtype="category",
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            ).iloc[1:]

    return Sheet(path.name, head, body, separator)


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


def _parquet(path: Path, decimal: str) -> Sheet:
    file = pq.ParquetFile(path)
    check_size(path, rows=file.metadata.num_rows)
    names = file.schema_arrow.names

    def cells(name: str) -> "pd.Series[Any]":
        column = file.read([name]).column(0)
        if pa.types.is_nested(column.type):
            raise InputError(f"{path}: column {quoted(name)} holds lists or records, not cells")
        texts: pd.Series[str] = column.cast(pa.large_string()).to_pandas()
        is_fractional = pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)
        return (texts.str.replace(".", decimal) if is_fractional else texts).astype("category")

    def body(header_row: int, places: Sequence[int] | None) -> pd.DataFrame:
        return pd.DataFrame({place: cells(names[place]) for place in places or range(len(names))})

    return Sheet(path.name, [names], body, first_row=0)


def _workbook(path: Path, decimal: str) -> list[Sheet]:
    book = pd.ExcelFile(path, engine="openpyxl")

    def text(cell: object) -> str:
        return str(cell).replace(".", decimal) if isinstance(cell, float) else str(cell)

    def cells(name: str, rows: int) -> pd.DataFrame:
        return pd.read_excel(
            book, name, header=None, nrows=rows, dtype=object, na_filter=False
        ).map(text)

    def body(name: str, header_row: int, places: Sequence[int] | None) -> pd.DataFrame:
        below = cells(name, MAX_ROWS).iloc[header_row + 1 :]
        return below if places is None else below[list(places)]

    return [
        Sheet(name, cells(name, HEAD_ROWS).to_numpy().tolist(), partial(body, name))
        for name in map(str, book.sheet_names)
    ]
