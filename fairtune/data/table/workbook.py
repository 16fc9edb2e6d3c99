"""Excel workbooks, whose numbers stay numbers."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook

from fairtune.data.table.column import cell_text
from fairtune.data.table.sheet import HEAD_ROWS, Body, Header, Sheet
from fairtune.data.table.table_file import TableFile
from fairtune.data.table.workbook_grid import Grid, without_empty_stretches


def open_workbook(file: TableFile) -> list[Sheet]:
    """Each of the workbook's sheets."""
    source, grid = without_empty_stretches(file)
    with CalamineWorkbook.from_object(source) as book:
        sheets = [book.get_sheet_by_name(name) for name in book.sheet_names]
    columns = grid.columns.tolist()
    return [
        Sheet(sheet.name, _head(sheet), partial(_body, sheet, grid), column_numbers=columns)
        for sheet in sheets
    ]


def _head(sheet: CalamineSheet) -> list[list[str]]:
    return [list(map(cell_text, row)) for row in sheet.to_python(False, nrows=HEAD_ROWS)]


def _body(sheet: CalamineSheet, grid: Grid, header: Header, places: Sequence[int]) -> Body:
    cells = np.array(sheet.to_python(skip_empty_area=False), object)
    # A cell merged down over several rows holds for each of them.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        first, end = np.searchsorted(grid.rows, [top + 1, bottom + 2])
        place = np.searchsorted(grid.columns, left + 1)
        is_read = header.start <= first < len(cells) and place < cells.shape[1]
        if is_read and (grid.rows[first], grid.columns[place]) == (top + 1, left + 1):
            cells[first:end, place] = cells[first, place]
    below = pd.DataFrame(cells).iloc[header.start :, list(places)]
    return Body(
        below.map(lambda cell: cell if isinstance(cell, float) else str(cell)),
        grid.rows[header.start : len(cells)],
    )
