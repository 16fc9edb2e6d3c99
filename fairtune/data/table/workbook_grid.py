"""Closing up the empty rows and columns of a workbook.

Calamine holds a sheet as a full rectangle, so one stray cell in a far corner would take gigabytes.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np

from fairtune.core.counts import Array
from fairtune.core.errors import InputError
from fairtune.data.table.sheet import MAX_COLUMNS
from fairtune.data.table.table_file import TableFile

_CELL = rb"<(?:\w+:)?c"
_FILLED_CELL = re.compile(rb'(%s [^>]*?\br=")([A-Z]{1,3})([0-9]{1,7})(?="[^>]*(?<!/)>)' % _CELL)
_CELL_WITHOUT_PLACE = re.compile(rb'%s(?:>| (?![^>]*\br="))' % _CELL)
_PIECE_BYTES = 2**22
_SMALL_AREA = 1_000_000
_LARGEST_EMPTY_AREA = 30_000_000
_EXCEL_ROWS, _EXCEL_COLUMNS = 2**20, 2**14


@dataclass(frozen=True)
class Grid:
    """The numbers, from 1, that the user's workbook gives to the rows and columns that are read."""

    rows: Array
    columns: Array


def without_empty_stretches(file: TableFile) -> tuple[Path | IO[bytes], Grid]:
    """The workbook; or, if a large sheet of it is mostly empty, a copy that is closed up."""
    source = file.seekable()
    with ZipFile(source) as book:
        file.check_expansion(sum(each.file_size for each in book.infolist()))
        sheets = {name: _used(book, name) for name in book.namelist() if "worksheets/" in name}
        used = [each for each in sheets.values() if each.rows.size]
        if not any(map(_is_mostly_empty, used)) or any(_lacks_places(book, n) for n in sheets):
            grid = Grid(np.arange(_EXCEL_ROWS) + 1, np.arange(_EXCEL_COLUMNS) + 1)
        else:
            grid = Grid(
                np.unique(np.concatenate([each.rows for each in used])),
                np.unique(np.concatenate([each.columns for each in used])),
            )
            source = _renumbered(book, grid)
    for each in used:
        rows, columns = np.searchsorted(grid.rows, each.rows[-1]), each.columns[-1]
        if rows * np.searchsorted(grid.columns, columns) > _LARGEST_EMPTY_AREA + 10 * each.cells:
            raise InputError(
                f"{file.path}: a sheet has cells as far out as {_letters(columns).decode()}"
                f"{each.rows[-1]}, and is nearly empty; copy the table alone to a new workbook"
            )
    if not isinstance(source, Path):
        source.seek(0)
    return source, grid


@dataclass(frozen=True)
class _Used(Grid):
    """The rows and columns of one sheet that have something in them."""

    cells: int


def _used(book: ZipFile, name: str) -> _Used:
    rows, columns, cells = set[bytes](), set[bytes](), 0
    for piece in _pieces(book, name):
        found = _FILLED_CELL.findall(piece)
        columns.update(each[1] for each in found)
        rows.update(each[2] for each in found)
        cells += len(found)
    return _Used(np.unique(list(map(int, rows))), np.unique(list(map(_number, columns))), cells)


def _is_mostly_empty(used: _Used) -> bool:
    area = used.rows[-1] * used.columns[-1]
    is_large = area > _SMALL_AREA or used.columns[-1] > MAX_COLUMNS
    return bool(is_large and area > 2 * len(used.rows) * len(used.columns))


def _lacks_places(book: ZipFile, name: str) -> bool:
    """Whether some cell is placed only by following another, and so can't be moved."""
    return any(map(_CELL_WITHOUT_PLACE.search, _pieces(book, name)))


def _renumbered(book: ZipFile, grid: Grid) -> IO[bytes]:
    rows = {old: b"%d" % new for new, old in enumerate(grid.rows.tolist(), 1)}
    columns = {_letters(old): _letters(new) for new, old in enumerate(grid.columns.tolist(), 1)}

    def moved(cell: re.Match[bytes]) -> bytes:
        return cell[1] + columns[cell[2]] + rows[int(cell[3])]

    copy = io.BytesIO()
    with ZipFile(copy, "w") as closed_up:
        for name in book.namelist():
            with closed_up.open(name, "w") as member:
                for piece in _pieces(book, name):
                    member.write(_FILLED_CELL.sub(moved, piece) if "worksheets/" in name else piece)
    return copy


def _pieces(book: ZipFile, name: str) -> Iterator[bytes]:
    """A member's bytes, in pieces that cut no XML tag in two."""
    rest = b""
    with book.open(name) as member:
        while piece := member.read(_PIECE_BYTES):
            whole, mark, after = piece.rpartition(b">")
            yield rest + (whole + mark or after)
            rest = after if mark else b""
    yield rest


def _number(letters: bytes) -> int:
    """A column's number: 1 for A, and 27 for AA."""
    return _number(letters[:-1]) * 26 + letters[-1] - ord("A") + 1 if letters else 0


def _letters(number: int) -> bytes:
    before, last = divmod(int(number) - 1, 26)
    return (_letters(before) if before else b"") + bytes([ord("A") + last])
