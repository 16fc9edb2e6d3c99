"""From a file to named columns: finding the header, and dropping what isn't data."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError

from fairtune.counts import Array
from fairtune.data.table.column import Column, listed
from fairtune.data.table.names import column_key
from fairtune.data.table.sheet import OVERFLOWS, Sheet, check_size
from fairtune.data.table.text_file import SUFFIXES, open_text
from fairtune.data.table.typed_files import open_parquet, open_workbook
from fairtune.errors import InputError, cause, match_name, quoted, unknown


@dataclass(frozen=True)
class Table:
    source: str
    columns: dict[str, Column]
    """By `column_key`."""
    separator: str | None
    notices: tuple[str, ...]
    unread: dict[str, Column] = field(default_factory=dict)
    """The columns that nothing reads, unchecked. A dropped id still tells who repeats."""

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
) -> Table:
    """`needed` pairs whatever asks for a column with its name. `is_read` takes a `column_key`."""
    wanted = {column_key(name) for _, name in needed}
    try:
        chosen, header_row = _find_header(path, _open_sheets(path, encoding), sheet, wanted)
        headers = [cell.strip() for cell in chosen.head[header_row]]
        _check_headers(path, headers, needed)
        places = [place for place, name in enumerate(headers) if is_read(column_key(name))]
        others = set(range(len(headers))).difference(places, chosen.nested) if keeps_unread else ()
        body = chosen.body(header_row, sorted([*places, *others]))
    except (OSError, EOFError, zlib.error, pa.ArrowException, CalamineError) as error:
        raise InputError(f"{path}: can't be read as a table: {cause(error)}") from None

    rows = np.arange(len(body.cells)) + chosen.first_row + header_row + 1
    columns, unread = (
        {place: Column.of(str(path), headers[place], rows, body.cells[place]) for place in own}
        for own in (places, others)
    )
    table, is_data = _tidied(str(path), columns, chosen.separator)
    table = replace(
        table, unread={column_key(each.header): each.where(is_data) for each in unread.values()}
    )
    if body.widths is None:
        return table
    notices = _check_widths(path, rows[is_data], body.widths[is_data], len(headers))
    return replace(table, notices=(*table.notices, *notices))


def _open_sheets(path: Path, encoding: str) -> list[Sheet]:
    name = path.name.lower()
    if name.endswith(".parquet"):
        return [open_parquet(path)]
    if name.endswith(".xlsx"):
        return open_workbook(path)
    if name.removesuffix(".gz").endswith(SUFFIXES):
        return [open_text(path, encoding)]
    raise InputError(
        f"{path}: expected a file ending in .csv, .tsv or .txt (each may be gzipped), "
        ".parquet or .xlsx"
    )


def _find_header(
    path: Path, sheets: list[Sheet], name: str | None, wanted: set[str]
) -> tuple[Sheet, int]:
    """The row that names most of the wanted columns; among equals, the first of the widest."""

    def fit(cells: list[str]) -> tuple[int, int]:
        keys = {column_key(cell) for cell in cells} - {""}
        # One cell alone is a title, even if it repeats a column's name.
        return len(wanted & keys) if len(keys) > 1 else 0, len(keys)

    if name is not None:
        try:
            name = match_name("sheet", name, [sheet.name for sheet in sheets])
        except ValueError as error:
            raise InputError(f"{path}: data.sheet: {error}") from None
    best = [
        (sheet, max(sheet.head, key=fit))
        for sheet in sheets
        if name in (None, sheet.name) and any(fit(cells)[1] for cells in sheet.head)
    ]
    if not best:
        raise InputError(f"{path}: the table is empty")
    whole = [sheet.name for sheet, cells in best if fit(cells)[0] == len(wanted)]
    if len(whole) > 1:
        raise InputError(f"{path}: the sheets {listed(whole)} all fit; name one in data.sheet")
    sheet, cells = max(best, key=lambda found: fit(found[1]))
    return sheet, sheet.head.index(cells)


def _check_headers(path: Path, headers: list[str], needed: Sequence[tuple[str, str]]) -> None:
    check_size(path, columns=len(headers))
    seen: set[str] = set()
    for header in filter(None, headers):
        if column_key(header) in seen:
            raise InputError(f"{path}: column {quoted(header)} is in the header twice")
        seen.add(column_key(header))
    for asker, name in needed:
        if column_key(name) not in seen:
            raise InputError(f"{path}: {asker}: {unknown('column', name, filter(None, headers))}")


def _tidied(source: str, by_place: dict[int, Column], separator: str | None) -> tuple[Table, Array]:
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
    notices = []
    if is_footnote.any():
        notices.append(f"left out the lone cells from row {rows[is_footnote][0]} on, as footnotes")

    for place in sorted(by_place.keys() - named.keys()):
        if (filled[place] & is_data).any():
            notices.append(f"left out column {place + 1}, which has no name")
    if separator:
        for column in named.values():
            _refuse_swallowed_rows(column, separator, len(named))
    columns = {column_key(column.header): column for column in named.values()}
    return Table(source, columns, separator, tuple(notices)).where(is_data), is_data


def _check_widths(path: Path, rows: Array, widths: Array, named: int) -> list[str]:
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
    return [
        f"row {short[0]} has fewer cells than the header ({len(short):,} in all); "
        "its last columns are taken to be missing"
    ]


def _refuse_swallowed_rows(column: Column, separator: str, width: int) -> None:
    """Two stray quotes make one cell of all that lies between them."""
    broken = column.texts[column.texts.str.contains("\n", regex=False)]
    swallowing = [text for text in broken if text.count(separator) >= width - 1]
    column.refuse(
        column.by_row(column.texts.isin(swallowing)),
        "runs on into the next rows; close or remove the quote that it starts with",
    )
