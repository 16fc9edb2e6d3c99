"""Parquet and Feather files, whose numbers stay numbers."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fairtune.data.table.sheet import Body, Header, Sheet, check_size, nested_error
from fairtune.data.table.table_file import TableFile

NOMINAL_KEY = "fairtune.nominal"
"""In the `attrs` of a DataFrame that is saved for a sweep: its columns of categories."""


def open_parquet(file: TableFile) -> Sheet:
    """The file as one sheet. Only the columns that are asked for are unpacked."""
    source = file.seekable()
    schema = pq.read_schema(source)
    # As dictionaries, so that a long text in many rows is held once.
    texts = [each.name for each in schema if _is_text(each.type)]
    parquet = pq.ParquetFile(source, read_dictionary=texts)
    facts = parquet.metadata
    check_size(file.path, rows=facts.num_rows)

    def columns(places: Sequence[int]) -> Callable[[int], Any]:
        names = {schema.names[place] for place in places}
        groups = map(facts.row_group, range(facts.num_row_groups))
        chunks = (group.column(each) for group in groups for each in range(group.num_columns))
        size = sum(each.total_uncompressed_size for each in chunks if each.path_in_schema in names)
        file.check_expansion(size, cells=facts.num_rows * len(places))
        return column

    def column(place: int) -> Any:
        name = schema.names[place]
        return parquet.read([name]).column(schema.names[:place].count(name))

    return _sheet(file, schema, columns)


def open_feather(file: TableFile) -> Sheet:
    """The file as one sheet."""
    reader = pa.ipc.open_file(file.seekable())
    batches, size, rows = [], 0, 0
    # The format doesn't state its size, so that is added up as it is unpacked.
    for batch in map(reader.get_batch, range(reader.num_record_batches)):
        parts = (each.indices if pa.types.is_dictionary(each.type) else each for each in batch)
        size, rows = size + sum(map(_bytes_of, parts)), rows + len(batch)
        check_size(file.path, rows=rows)
        file.check_expansion(size, cells=rows * batch.num_columns)
        batches.append(batch)
    table = pa.Table.from_batches(batches, reader.schema)
    return _sheet(file, table.schema, lambda places: table.column)


def arrow_cells(column: Any) -> Any:
    """An Arrow column as a Series of floats or of text. Raises `ArrowException` for other cells."""
    if pa.types.is_dictionary(column.type) and _is_text(column.type.value_type):
        return column.cast(pa.dictionary(pa.int32(), pa.large_string())).to_pandas()
    texts = column.cast(pa.large_string())
    # By way of text, so that a 32-bit 0.1 is the same number as a CSV file's.
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        return texts.cast(pa.float64()).to_pandas()
    return texts.dictionary_encode().to_pandas()


def _sheet(
    file: TableFile, schema: pa.Schema, columns: Callable[[Sequence[int]], Callable[[int], Any]]
) -> Sheet:
    def body(header: Header, places: Sequence[int]) -> Body:
        column_at, cells, unreadable = columns(places), {}, []
        for place in places:
            column = column_at(place)
            try:
                cells[place] = arrow_cells(column)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                unreadable.append(schema.names[place])
        if unreadable:
            raise nested_error(file.path, unreadable)
        frame = pd.DataFrame(cells)
        return Body(frame, np.arange(len(frame)) + 1)

    nested = [place for place, kind in enumerate(schema.types) if _is_nested(kind)]
    nominal = json.loads((schema.metadata or {}).get(b"PANDAS_ATTRS", "{}")).get(NOMINAL_KEY, ())
    return Sheet(
        file.path.name, [schema.names], body, has_names=True, nested=nested, nominal=nominal
    )


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _is_nested(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return not (_is_text(kind) or pa.types.is_primitive(kind) or pa.types.is_decimal(kind))


def _bytes_of(array: pa.Array) -> int:
    # Older releases of PyArrow have no `nbytes` for the views of text that Polars writes.
    is_view = pa.types.is_string_view(array.type) or pa.types.is_binary_view(array.type)
    return int(array.get_total_buffer_size() if is_view else array.nbytes)
