"""From a file to named columns: finding the header, and dropping what isn't data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fairtune.counts import Array
from fairtune.data.table.column import Column, listed
from fairtune.data.table.formats import Sheet, check_size, explaining_damage, open_sheets, too_long
from fairtune.data.table.names import column_key
from fairtune.errors import InputError, match_name, quoted, unknown


@dataclass(frozen=True)
class Table:
    source: str
    columns: dict[str, Column]
    """By `column_key`."""
    separator: str | None
    notices: tuple[str, ...]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())).rows)

    def __getitem__(self, name: str) -> Column:
        return self.columns[column_key(name)]

    def __contains__(self, name: str) -> bool:
        return column_key(name) in self.columns

    def where(self, kept: Array) -> "Table":
        if kept.all():
            return self
        return replace(self, columns={key: each.where(kept) for key, each in self.columns.items()})


def read_table(
    path: Path,
    needed: Sequence[tuple[str, str]],
    *,
    only_also: Collection[str] | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> Table:
    """`needed` pairs whatever asks for a column with that column's name.

    With `only_also`, no other columns are read than those and the needed ones.
    """
    wanted = {column_key(name) for _, name in needed}
    with explaining_damage(path):
        chosen, header_row = _find_header(
            path, open_sheets(path, encoding, decimal or "."), sheet, wanted
        )
        headers = [cell.strip() for cell in chosen.head[header_row]]
        _check_headers(path, headers, needed)
        places = None
        if only_also is not None:
            read = wanted | set(map(column_key, only_also))
            places = [place for place, name in enumerate(headers) if column_key(name) in read]
        body = chosen.body(header_row, places)
    check_size(path, rows=len(body))

    rows = np.arange(len(body)) + chosen.first_row + header_row + 1
    names = dict(enumerate(headers))
    columns = {
        place: Column.of(str(path), names.get(place, ""), rows, body[place])
        for place in map(int, body.columns)
    }
    return _tidied(str(path), columns, chosen.separator)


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


def _tidied(source: str, by_place: dict[int, Column], separator: str | None) -> Table:
    """Without blank rows, footnotes and columns that have no name."""
    named = {place: column for place, column in by_place.items() if column.header}
    filled = {place: column.by_row(column.texts != "") for place, column in by_place.items()}
    cells_in_row = np.sum([filled[place] for place in named], axis=0)
    if not (cells_in_row > 1).any():
        raise InputError(f"{source}: there are no rows under the header")
    rows = next(iter(named.values())).rows
    last = np.flatnonzero(cells_in_row > 1)[-1]
    is_footnote = (cells_in_row == 1) & (rows > rows[last])
    is_data = (cells_in_row > 0) & ~is_footnote
    notices = []
    if is_footnote.any():
        notices.append(f"left out the lone cells from row {rows[is_footnote][0]} on, as footnotes")

    for place in by_place.keys() - named.keys():
        if (stray := filled[place] & is_data).any():
            # Past the header's end, a cell means that its row's other cells have shifted.
            if separator and place > max(named):
                raise InputError(f"{source}: {too_long(rows[stray][0])}")
            notices.append(f"left out column {place + 1}, which has no name")
    if separator:
        for column in named.values():
            _refuse_swallowed_rows(column, separator, len(named))
    columns = {column_key(column.header): column for column in named.values()}
    return Table(source, columns, separator, tuple(notices)).where(is_data)


def _refuse_swallowed_rows(column: Column, separator: str, width: int) -> None:
    """Two stray quotes make one cell of all that lies between them."""
    broken = column.texts[column.texts.str.contains("\n", regex=False)]
    swallowing = [text for text in broken if text.count(separator) >= width - 1]
    column.refuse(
        column.by_row(column.texts.isin(swallowing)),
        "runs on into the next rows; close or remove the quote that it starts with",
    )
