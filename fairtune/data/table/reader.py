"""From a file to named columns: finding the header, and dropping what isn't data."""

import lzma
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError

from fairtune.core.counts import Array
from fairtune.core.errors import InputError, cause, quoted, unknown
from fairtune.core.spelling import spelled
from fairtune.data.settings import MAX_FILE_BYTES
from fairtune.data.table import endings
from fairtune.data.table.arrow_files import open_feather, open_parquet
from fairtune.data.table.column import COLUMNS_LISTED, Column, listed
from fairtune.data.table.frame_files import open_arff, open_json_lines, open_stata
from fairtune.data.table.header import GivenNames, find_header
from fairtune.data.table.names import column_key
from fairtune.data.table.sheet import OVERFLOWS, SPACES, Header, Sheet, check_size
from fairtune.data.table.table_file import TableFile
from fairtune.data.table.text_file import open_text
from fairtune.data.table.workbook import open_workbook
from fairtune.findings import Finding
from fairtune.findings.data import (
    as_notices,
    footnotes_left_out,
    repeated_columns,
    short_rows,
    unnamed_column,
)

_DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    BadZipFile,
    pa.ArrowException,
    CalamineError,
)


@dataclass(frozen=True)
class Table:
    source: str
    columns: dict[str, Column]
    """By `column_key`."""
    separator: str | None
    findings: tuple[Finding, ...]
    unread: dict[str, Column] = field(default_factory=dict)
    """The columns that nothing reads, unchecked. A dropped id still tells who repeats."""
    nominal: frozenset[str] = frozenset()
    """The columns that the file declares to be categories."""

    @property
    def notices(self) -> tuple[str, ...]:  # BRIDGE
        return as_notices(self.findings)

    @property
    def rows(self) -> Array:
        return next(iter(self.columns.values())).rows

    def __getitem__(self, name: str) -> Column:
        return self.columns[column_key(name)]

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self.columns

    def where(self, kept: Array) -> "Table":
        if kept.all():
            return self
        columns, unread = (
            {key: each.where(kept) for key, each in own.items()}
            for own in (self.columns, self.unread)
        )
        return replace(self, columns=columns, unread=unread)


def read_table(
    path: Path,
    needed: Sequence[tuple[str, str]],
    *,
    is_read: Callable[[str], bool],
    sheet: str | None = None,
    encoding: str = "utf-8",
    keeps_unread: bool = False,
    columns: GivenNames | None = None,
    max_bytes: float = MAX_FILE_BYTES,
) -> Table:
    """Read a table's file, in any format. Raises `InputError` for one that can't be used.

    `needed` pairs whatever asks for a column with its name. `is_read` takes a `column_key`.
    `columns` serve if the file has no header, and `max_bytes` limits what it unpacks to.
    """
    wanted = {column_key(name) for _, name in needed}
    try:
        file = TableFile.at(path, sheet, max_bytes)
        sheets = _open_sheets(file, encoding)
        chosen, header = find_header(
            path, sheets, None if file.is_chosen else sheet, wanted, columns
        )
        _check_names(path, header.names, needed)
        return _read(path, chosen, header, is_read, keeps_unread)
    except MemoryError:
        raise InputError(
            f"{path}: the table doesn't fit in memory; save a part of its rows or columns"
        ) from None
    except _DAMAGE as error:
        raise InputError(f"{path}: can't be read as a table: {cause(error)}") from None


def _open_sheets(file: TableFile, encoding: str) -> list[Sheet]:
    if file.ending == ".xlsx":
        return open_workbook(file)
    if file.ending == ".parquet":
        return [open_parquet(file)]
    if file.ending in endings.FEATHER:
        return [open_feather(file)]
    if file.ending == ".dta":
        return [open_stata(file)]
    if file.ending == ".arff":
        return [open_arff(file, encoding)]
    if file.ending in endings.JSON_LINES:
        return [open_json_lines(file, encoding)]
    return [open_text(file, encoding)]


def _check_names(path: Path, names: list[str], needed: Sequence[tuple[str, str]]) -> None:
    check_size(path, columns=len(names))
    keys = set(map(column_key, names))
    if absent := [(asker, name) for asker, name in needed if column_key(name) not in keys]:
        (asker, name), *others = absent
        asker = spelled(asker) if asker.startswith("data.") else asker
        message = f"{path}: {asker}: {unknown('column', name, filter(None, names))}"
        also = listed(dict.fromkeys(name for _, name in others), COLUMNS_LISTED)
        raise InputError(f"{message}. The table lacks {also} too" if others else message)


def _read(
    path: Path, sheet: Sheet, header: Header, is_read: Callable[[str], bool], keeps_unread: bool
) -> Table:
    names = header.names
    places = [place for place, name in enumerate(names) if is_read(column_key(name))]
    others = set(range(len(names))).difference(places, sheet.nested) if keeps_unread else ()
    body = sheet.body(header, sorted([*places, *others]))
    columns, unread = (
        {place: Column.of(str(path), names[place], body.rows, body.cells[place]) for place in own}
        for own in (places, others)
    )
    columns, twins = _without_twins(path, columns)
    table, is_data = _tidied(str(path), columns, sheet)
    findings = [*header.findings, *table.findings, *twins]
    if body.widths is not None:
        widths = body.widths[is_data]
        findings += _check_widths(path, table.rows, widths, len(names), sheet.separator)
    return replace(
        table,
        findings=tuple(findings),
        unread={column_key(each.header): each.where(is_data) for each in unread.values()},
        nominal=frozenset(map(column_key, sheet.nominal)),
    )


def _without_twins(
    path: Path, by_place: dict[int, Column]
) -> tuple[dict[int, Column], list[Finding]]:
    """The columns, with one of those that have the same name and cells; and a notice of it."""
    first: dict[str, Column] = {}
    twins = {
        place: column
        for place, column in by_place.items()
        if column.header and first.setdefault(column_key(column.header), column) is not column
    }

    differing = []
    for twin in twins.values():
        original = first[column_key(twin.header)]
        if (rows := twin.rows[twin.by_row(twin.texts) != original.by_row(original.texts)]).size:
            differing.append(
                f"column {quoted(twin.header)} is in the header twice, and differs in row {rows[0]}"
            )
    if differing:
        raise InputError(
            f"{path}: {'; '.join(differing)}; rename one, or list it in {spelled('data.drop')}"
        )
    names = list(dict.fromkeys(each.header for each in twins.values()))
    findings = [repeated_columns(names)] if twins else []
    return {place: each for place, each in by_place.items() if place not in twins}, findings


def _tidied(source: str, by_place: dict[int, Column], sheet: Sheet) -> tuple[Table, Array]:
    """Without blank rows, footnotes and columns that have no name; and which rows are kept."""
    named = {place: column for place, column in by_place.items() if column.header}
    filled = {place: column.by_row(column.texts != "") for place, column in by_place.items()}
    cells_in_row = np.sum([filled[place] for place in named], axis=0)
    is_full = cells_in_row >= min(2, len(named))
    if not is_full.any():
        raise InputError(f"{source}: there are no rows under the header")
    rows = next(iter(named.values())).rows
    is_footnote = (cells_in_row == 1) & (rows > rows[is_full][-1])
    is_data = (cells_in_row > 0) & ~is_footnote
    findings = []
    if is_footnote.any():
        findings.append(footnotes_left_out(rows[is_footnote][0]))

    for place in sorted(by_place.keys() - named.keys()):
        if (filled[place] & is_data).any():
            number = sheet.column_numbers[place] if sheet.column_numbers else place + 1
            findings.append(unnamed_column(number))
    if separator := sheet.separator:
        for column in named.values():
            _refuse_swallowed_rows(column, separator, len(named))
    columns = {column_key(column.header): column for column in named.values()}
    return Table(source, columns, separator, tuple(findings)).where(is_data), is_data


def _check_widths(
    path: Path, rows: Array, widths: Array, named: int, separator: str | None
) -> list[Finding]:
    """A row that is longer than the header and than other rows has had its cells shifted."""
    narrowest = widths[widths != OVERFLOWS].min(initial=widths.max())
    is_long = (widths == OVERFLOWS) | (widths > max(named, narrowest))
    if is_long.any():
        raise InputError(
            f"{path}: row {rows[is_long][0]} has more cells than the header; "
            "quote any cell that holds the separator"
        )
    if not (short := rows[widths < named]).size:
        return []
    if separator == SPACES:
        raise InputError(
            f"{path}: row {short[0]} has fewer cells than the header, and spaces don't show which "
            "is empty; write NA in empty cells, and quote any name that has a space"
        )
    return [short_rows(short[0], len(short))]


def _refuse_swallowed_rows(column: Column, separator: str, width: int) -> None:
    """Two stray quotes make one cell of all that lies between them."""
    broken = column.texts[column.texts.str.contains("\n", regex=False)]
    swallowing = [text for text in broken if text.count(separator) >= width - 1]
    column.refuse(
        column.by_row(column.texts.isin(swallowing)),
        "runs on into the next rows; close or remove the quote that it starts with",
    )
