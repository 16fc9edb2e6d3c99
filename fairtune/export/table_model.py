"""A model of a table: from raw rows to classes and scores."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairtune.data.dataset import TableRows
from fairtune.data.encoding import Encoding
from fairtune.data.table.column import Column
from fairtune.data.table.names import column_key
from fairtune.data.table.new_rows import NewRows
from fairtune.data.table.reader import Table, read_table
from fairtune.data.table.written import Written
from fairtune.data.values import as_texts
from fairtune.errors import InputError, quoted, unknown
from fairtune.export.model_file import ModelFile

Notify = Callable[[str], None]


_AS_OPTIONS = {
    r"(?<= )data\.(decimal|encoding|sheet)\b": r"--\1",
    r"list it in data\.drop": "remove it",
}


@contextmanager
def _advising(changes: Mapping[str, str]) -> Iterator[None]:
    """The reader's advice names a sweep file's keys, and there is no sweep file here."""
    try:
        yield
    except InputError as error:
        message = str(error)
        for pattern, advice in changes.items():
            message = re.sub(pattern, advice, message)
        raise InputError(message) from None


class TableModel:
    """Reads rows as the training table was read, and predicts for them."""

    def __init__(self, file: ModelFile) -> None:
        preprocessing, settings = dict(file.about["preprocessing"]), file.about["settings"]
        self._written = replace(
            Written(decimal=settings.get("data.decimal")), **preprocessing.pop("written", {})
        )
        self._encoding = Encoding(**preprocessing)
        self._dropped = set(map(column_key, as_texts(settings.get("data.drop"))))
        self._classes = np.array(file.about["classes"], object)
        self._predictor = file.predictor()
        self.threshold: float = self._predictor.threshold
        self.numbers = [self._written.headers.get(name, name) for name in self._encoding.means]
        self.categories = [
            self._written.headers.get(name, name) for name in self._encoding.categories
        ]
        self.inputs = [*self.numbers, *self.categories]

    @_advising(_AS_OPTIONS)
    def predict_file(
        self,
        path: Path,
        notify: Notify,
        *,
        keep: Sequence[str] = (),
        sheet: str | None = None,
        encoding: str = "utf-8",
        decimal: str | None = None,
    ) -> pd.DataFrame:
        """With each row's number in the file, and the `keep` columns as they are written."""
        # The other columns are read too: a row that has nothing else is a person all the same.
        unread = self._dropped - set(map(column_key, keep))
        table = read_table(
            path,
            [
                *(("the model's input", name) for name in self.inputs),
                *(("--keep", k) for k in keep),
            ],
            is_read=lambda key: key not in unread,
            sheet=sheet,
            encoding=encoding,
        )
        predicted = self._predict(table, lambda text: notify(f"{path.name}: {text}"), decimal)
        kept = {table[name].header: table[name].by_row(table[name].texts) for name in keep}
        if taken := kept.keys() & {"row", *predicted}:
            raise InputError(f"--keep: the output has a column {quoted(min(taken))} of its own")
        return pd.DataFrame({"row": table.rows, **kept}).join(predicted)

    def predict_frame(self, frame: pd.DataFrame, notify: Notify) -> pd.DataFrame:
        """Rows are numbered from 1 in messages."""
        headers, rows = [column_key(str(each)) for each in frame], np.arange(len(frame)) + 1
        columns = {}
        for name in self.inputs:
            if (key := column_key(name)) not in headers:
                raise InputError(f"the model's input: {unknown('column', name, map(str, frame))}")
            if headers.count(key) > 1:
                raise InputError(f"column {quoted(name)} is in the input twice")
            cells = frame.iloc[:, headers.index(key)]
            if cells.dtype == object and not all(map(pd.api.types.is_scalar, cells)):
                raise InputError(f"column {quoted(name)} has a cell with more than one value")
            columns[key] = Column.of("the input", name, rows, cells)
        # In a program, as in a file separated by commas, `1.250` has a decimal point.
        with _advising({r"set data\.decimal to .*": "give it as a number, not as text"}):
            return self._predict(Table("the input", columns, ",", ()), notify).set_axis(frame.index)

    def _predict(self, table: Table, notify: Notify, decimal: str | None = None) -> pd.DataFrame:
        rows = NewRows(table, self._encoding, self._written, decimal)
        for text in (*table.notices, *rows.notices):
            notify(text)
        encoded = self._encoding.numbers(rows.features), self._encoding.codes(rows.features)
        score = np.asarray(
            self._predictor.scores(TableRows(*encoded, self._encoding.one_hot_width)), float
        )
        prediction = self._classes[(score >= self.threshold).astype(int)]
        return pd.DataFrame({"prediction": prediction, "score": score})
