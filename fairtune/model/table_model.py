"""A model of a table: from raw rows to classes and scores."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.core.errors import InputError, quoted, unknown
from fairtune.data.dataset import TableRows
from fairtune.data.encoded_columns import column_headers
from fairtune.data.encoding import Encoding
from fairtune.data.table.column import Column
from fairtune.data.table.header import GivenNames
from fairtune.data.table.names import column_key
from fairtune.data.table.new_rows import NewRows
from fairtune.data.table.reader import Table, read_table
from fairtune.data.table.written import Written
from fairtune.data.values import as_texts
from fairtune.model.decision import Decision
from fairtune.model.model_file import ModelFile
from fairtune.model.output import predictions
from fairtune.model.reasons import strongest_columns

Notify = Callable[[str], None]


_AS_OPTIONS = {
    r"(?<= )data\.(decimal|encoding|sheet)\b": r"--\1",
    r"list it in data\.drop": "remove it",
    r", or list the \d+ names in data\.columns": "",
    r"in data\.columns": "that training gave its columns",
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
        self._about = file.about
        preprocessing, settings = file.about["preprocessing"], file.about["settings"]
        self._written = replace(
            Written(decimal=settings.get("data.decimal")), **preprocessing.get("written", {})
        )
        of_encoding = {each.name for each in fields(Encoding)} & preprocessing.keys()
        self._encoding = Encoding(**{name: preprocessing[name] for name in of_encoding})
        self._dropped = set(map(column_key, as_texts(settings.get("data.drop"))))
        self._predictor = file.predictor()
        self.threshold: float = self._predictor.threshold
        """With more than two classes it plays no part: the likeliest is predicted."""
        self._decision = Decision(file, self.threshold, self._written)
        self._features = features = column_headers(preprocessing)
        self.numbers = features[: len(self._encoding.means)]
        self.categories = features[len(self.numbers) :]
        keys = set(map(column_key, features))
        self.protected = [name for name in self._decision.inputs if column_key(name) not in keys]
        """The columns that only the decision rule reads."""
        self.inputs = [*features, *self.protected]

    @_advising(_AS_OPTIONS)
    def predict_file(
        self,
        path: Path,
        notify: Notify,
        *,
        keep: Sequence[str] = (),
        reasons: int = 0,
        sheet: str | None = None,
        encoding: str = "utf-8",
        decimal: str | None = None,
    ) -> pd.DataFrame:
        """Predict for a file's rows, with their numbers and the `keep` columns as written."""
        self._check_reasons(reasons, notify)
        # The other columns are read too: a row that has nothing else is a person all the same.
        unread = self._dropped - set(map(column_key, [*keep, *self.inputs]))
        table = read_table(
            path,
            [
                *(("the model's input", name) for name in self.inputs),
                *(("--keep", k) for k in keep),
            ],
            is_read=lambda key: key not in unread,
            sheet=sheet,
            encoding=encoding,
            columns=GivenNames(self._written.columns, self._written.labels),
        )
        predicted = self._predict(
            table, lambda text: notify(f"{path.name}: {text}"), reasons, decimal
        )
        kept = {table[name].header: table[name].by_row(table[name].texts) for name in keep}
        if "predicted_label" in kept:
            # Older releases had no such column, and so kept this one.
            notify("predicted_label is the input's column; the model's class is in `prediction`")
            predicted = predicted.drop(columns="predicted_label")
        if taken := kept.keys() & {"row", *predicted}:
            raise InputError(f"--keep: the output has a column {quoted(min(taken))} of its own")
        return pd.DataFrame({"row": table.rows, **kept}).join(predicted)

    def predict_frame(self, frame: pd.DataFrame, notify: Notify, reasons: int = 0) -> pd.DataFrame:
        """Predict for a DataFrame's rows, which messages number from 1."""
        self._check_reasons(reasons, notify)
        headers, rows = [column_key(str(each)) for each in frame], np.arange(len(frame)) + 1
        columns = {}
        for name in self.inputs:
            if (key := column_key(name)) not in headers:
                raise InputError(f"the model's input: {unknown('column', name, map(str, frame))}")
            cells, *twins = (frame.iloc[:, at] for at, each in enumerate(headers) if each == key)
            if not all(map(cells.equals, twins)):
                raise InputError(f"column {quoted(name)} is in the input twice")
            if cells.dtype == object and not all(map(pd.api.types.is_scalar, cells)):
                raise InputError(f"column {quoted(name)} has a cell with more than one value")
            columns[key] = Column.of("the input", name, rows, cells)
        # In a program, as in a file separated by commas, `1.250` has a decimal point.
        with _advising({r"set data\.decimal to .*": "give it as a number, not as text"}):
            table = Table("the input", columns, ",", ())
            return self._predict(table, notify, reasons).set_axis(frame.index)

    def read(self, table: Table, decimal: str | None = None) -> NewRows:
        """Read the table's columns as training read them."""
        return NewRows(table, self._encoding, self._written, decimal)

    def encoded(self, new: NewRows) -> TableRows:
        """The rows as the predictor takes them."""
        encoded = self._encoding.numbers(new.features), self._encoding.codes(new.features)
        return TableRows(*encoded, self._encoding.one_hot_width)

    def decide(
        self, rows: TableRows, table: Table, decimal: str | None = None
    ) -> tuple[Array, Array]:
        """Each row's class, and its score for the second of two classes, or else for each."""
        scores = np.asarray(self._predictor.scores(rows), float)
        if len(self._about["classes"]) > 2:
            return scores.argmax(axis=1), scores
        score = scores if scores.ndim == 1 else scores[:, 1]
        return (self._decision.margins(score, rows, table, decimal) >= 0).astype(int), score

    def _predict(
        self, table: Table, notify: Notify, reasons: int, decimal: str | None = None
    ) -> pd.DataFrame:
        new = self.read(table, decimal)
        for text in (*table.notices, *new.notices):
            notify(text)
        predicted, scores = self.decide(rows := self.encoded(new), table, decimal)
        found = predictions(self._about, predicted, scores)
        if not reasons:
            return found
        return found.join(strongest_columns(self._predictor, rows, scores, self._features, reasons))

    def _check_reasons(self, reasons: object, notify: Notify) -> None:
        if isinstance(reasons, bool) or not isinstance(reasons, int | np.integer) or reasons < 0:
            raise InputError(
                f"--reasons: expected a number of columns, like 3; got {quoted(reasons)}"
            )
        if not reasons:
            return
        if not hasattr(self._predictor, "contributions"):
            raise InputError(
                f"--reasons: a model of {self._about['trainer']} can't tell what each column adds "
                "to one row's score, as those of trees and fmil can. Its MODEL_CARD.md shows which "
                "columns matter overall"
            )
        if self.categories and not self._encoding.shares:
            notify(
                "this model's file doesn't say how common each category was, so its reasons "
                "compare a row with an even mix of them; train it again to compare with train's"
            )
        if self._decision.rule and self._decision.rule.shifts:
            notify("reasons explain the score, and not how the decision rule moves the threshold")
