"""Parquet files and Excel workbooks, whose numbers stay numbers."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineSheet, CalamineWorkbook

from fairtune.data.table.column import cell_text
from fairtune.data.table.sheet import HEAD_ROWS, Body, Sheet, check_size
from fairtune.errors import InputError, quoted


def open_parquet(path: Path) -> Sheet:
    file = pq.ParquetFile(path)
    check_size(path, rows=file.metadata.num_rows)
    names = file.schema_arrow.names

    def cells(name: str) -> Any:
        column = file.read([name]).column(0)
        try:
            texts = column.cast(pa.large_string())
        except pa.ArrowException:
            raise InputError(
                f"{path}: column {quoted(name)} holds lists, records or bytes; list it in data.drop"
            ) from None
        # By way of text, so that a 32-bit 0.1 is the same number as a CSV file's.
        if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
            return texts.cast(pa.float64()).to_pandas()
        return texts.dictionary_encode().to_pandas()

    def body(header_row: int, places: Sequence[int]) -> Body:
        return Body(pd.DataFrame({place: cells(names[place]) for place in places}))

    nested = [place for place, kind in enumerate(file.schema_arrow.types) if _is_nested(kind)]
    return Sheet(path.name, [names], body, first_row=0, nested=nested)


def _is_nested(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    return not (is_text or pa.types.is_primitive(kind) or pa.types.is_decimal(kind))


def open_workbook(path: Path) -> list[Sheet]:
    with CalamineWorkbook.from_path(path) as book:
        sheets = [book.get_sheet_by_name(name) for name in book.sheet_names]
    return [Sheet(sheet.name, _head(sheet), partial(_body, sheet)) for sheet in sheets]


def _head(sheet: CalamineSheet) -> list[list[str]]:
    return [list(map(cell_text, row)) for row in sheet.to_python(False, nrows=HEAD_ROWS)]


def _body(sheet: CalamineSheet, header_row: int, places: Sequence[int]) -> Body:
    cells = np.array(sheet.to_python(skip_empty_area=False), object)
    # A cell merged down over several rows holds for each of them.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
        if header_row < top < len(cells) and left < cells.shape[1]:
            cells[top : bottom + 1, left] = cells[top, left]
    below = pd.DataFrame(cells).iloc[header_row + 1 :, list(places)]
    return Body(below.map(lambda cell: cell if isinstance(cell, float) else str(cell)))
