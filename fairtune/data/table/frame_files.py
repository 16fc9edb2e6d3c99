"""Stata, ARFF and JSON lines files, which are read whole."""

import json
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairtune.core.errors import InputError, cause, quoted
from fairtune.data.table.arrow_files import arrow_cells
from fairtune.data.table.sheet import Body, Header, Sheet, check_size, nested_error
from fairtune.data.table.table_file import TableFile

_ARFF_TYPE = r"""(?im)^[ \t]*@attribute\s+('.*?'|".*?"|[^\s{]+)(?:\s+|(?=\{))(\{|\w+\b)(.*)$"""
# The reader knows no dates, and would cut the fraction off a number declared an integer.
_ARFF_READ_AS = {"date": "string", "integer": "numeric"}


def open_stata(file: TableFile) -> Sheet:
    """The file as one sheet, with value labels in place of their codes."""
    try:
        # A file of another kind overflows the reader's sums before it is refused.
        with np.errstate(over="ignore"):
            frame = pd.read_stata(file.seekable())
    except (ValueError, LookupError, struct.error) as error:
        if twice := re.search(r"Value labels for column (\S+) are not unique", str(error)):
            raise InputError(
                f"{file.path}: column '{twice[1]}' has one value label for several codes; "
                "relabel them, or export the table as CSV"
            ) from None
        raise InputError(f"{file.path}: can't be read as a Stata file: {cause(error)}") from None
    return _sheet(file, frame)


def open_arff(file: TableFile, encoding: str) -> Sheet:
    """The file as one sheet, whose nominal attributes are categories."""
    # liac-arff, which reads OpenML for scikit-learn. SciPy's reader fails on text and on quotes.
    from sklearn.externals import _arff

    def declared(line: re.Match[str]) -> str:
        name, kind, rest = line.groups()
        kind = kind + rest if kind == "{" else _ARFF_READ_AS.get(kind.lower(), kind)
        return f"@attribute {name} {kind}"

    text = re.sub(_ARFF_TYPE, declared, _text(file, encoding))
    try:
        found = _arff.loads(text)
    except _arff.ArffException as error:
        # Its own wording fails where the faulty line has a percent sign.
        problem = error.message.replace("%d", str(error.line))[:300]
        raise InputError(f"{file.path}: can't be read as an ARFF file: {problem}") from None
    kinds = dict(found["attributes"])
    frame = pd.DataFrame(found["data"], columns=list(kinds))
    return _sheet(file, frame, [name for name, kind in kinds.items() if isinstance(kind, list)])


def open_json_lines(file: TableFile, encoding: str) -> Sheet:
    """The file as one sheet, with a column for each key that any line has."""
    records = []
    for number, line in enumerate(_text(file, encoding).split("\n"), 1):
        if not line.strip():
            continue
        record = None
        with suppress(ValueError, RecursionError):
            record = json.loads(line)
        if not isinstance(record, dict):
            raise InputError(
                f"{file.path}: line {number}: expected JSON lines, with one whole object like "
                f'{{"age": 31}} on each line; got {quoted(line)}'
            )
        records.append(record)
    check_size(file.path, columns=len(set().union(*records)))
    # As objects, so that long ids beside gaps aren't rounded to floats.
    return _sheet(file, pd.DataFrame(records, dtype=object))


def _text(file: TableFile, encoding: str) -> str:
    file.check_lines()
    with file.text(encoding) as text:
        return text.read().removeprefix("\ufeff")


def _sheet(file: TableFile, frame: pd.DataFrame, nominal: Sequence[str] = ()) -> Sheet:
    check_size(file.path, *frame.shape)
    names = list(map(str, frame.columns))
    nested = [
        place
        for place, (_, cells) in enumerate(frame.items())
        if cells.dtype == object and not all(map(pd.api.types.is_scalar, cells))
    ]

    def body(header: Header, places: Sequence[int]) -> Body:
        if unreadable := [names[place] for place in places if place in nested]:
            raise nested_error(file.path, unreadable)
        cells = {place: _cells(frame.iloc[:, place]) for place in places}
        return Body(pd.DataFrame(cells), np.arange(len(frame)) + 1)

    return Sheet(file.path.name, [names], body, has_names=True, nested=nested, nominal=nominal)


def _cells(column: "pd.Series[Any]") -> Any:
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
        # These may mix numbers and text.
        return column.astype(object).where(column.notna(), "")
    return arrow_cells(pa.array(column))
