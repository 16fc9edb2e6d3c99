"""Rows to predict for, as a model's features. What a column is was settled in training."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.core.errors import quoted
from fairtune.data.encoding import MISSING, Encoding
from fairtune.data.table.columns.cells import NO, YES, Column, read_each, value_keys, with_synonyms
from fairtune.data.table.columns.numbers import CURRENCIES, Numbers, usual_mark
from fairtune.data.table.columns.table import RawTable, with_missing
from fairtune.findings import Finding
from fairtune.findings.data import (
    imputed_numbers,
    outlying_numbers,
    possible_totals,
    rows_without_features,
    unseen_values,
)

# In standard deviations from train's mean.
_FAR = 10
_BEYOND_FLOAT32 = 1e30
_FOOTER_ROWS = 3
_TOTAL = r"(?:grand |sub-?)?totals?:?|sum:?|average:?|mean:?"


@dataclass(frozen=True)
class Written:
    """Saved with the model, so that a few new rows are read as the whole file was."""

    headers: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    signs: dict[str, str] = field(default_factory=dict)
    """The currency and percent signs that each column had."""
    decimal: str | None = None
    separator: str | None = None
    columns: list[str] = field(default_factory=list)
    """The names of all columns in order, if the file had no header."""
    labels: list[str] = field(default_factory=list)
    """The columns of labels, which new rows may lack."""
    missing: dict[str, list[str]] = field(default_factory=dict)
    """The file's own words for a missing cell, as `with_missing` takes them."""
    ranges: dict[str, list[str]] = field(default_factory=dict)
    """By protected column, the values of its groups that were ranges of numbers."""


class NewRows:
    """A table's `features`, read as the training table was, and the `findings` about them."""

    def __init__(
        self, table: RawTable, encoding: Encoding, written: Written, decimal: str | None = None
    ) -> None:
        self._encoding, self._written = encoding, written
        self.findings: list[Finding] = []
        table = with_missing(table, written.missing)
        numbers = {
            name: Numbers(table[name])
            for name in encoding.means
            if not (self._was_yes_or_no(name) and table[name].is_yes_or_no)
        }
        usual = self._usual_mark(list(numbers.values()), table.separator)

        def read(name: str) -> Array:
            column = table[name]
            if name in numbers:
                values = self._read_numbers(name, column, numbers[name], decimal, usual)
            else:
                values = np.where(column.is_missing, np.nan, column.holds(YES))
            self._compare_with_train(name, column, values)
            return values

        features = read_each({name: name for name in encoding.means}, read)
        for name, known in encoding.categories.items():
            features[name] = self._read_categories(table[name], known)
        self.features = pd.DataFrame(features)
        self._check_for_people(table)

    def _check_for_people(self, table: RawTable) -> None:
        """In training, a total or a row of units stands out by having no protected value."""
        has_category = self.features[list(self._encoding.categories)].fillna(MISSING) != MISSING
        for column in table.columns.values():
            marked = column.by_row(column.keys.str.fullmatch(_TOTAL))
            suspect = marked & ~has_category.to_numpy().any(axis=1)
            # Such a word is also a rating or a surname. Totals come after the rows that they sum.
            if not marked[: max(1, len(marked) - _FOOTER_ROWS)].any():
                column.refuse(suspect, "seems to mark a row of totals; remove that row")
            self._note(column, suspect, possible_totals)
        has_number = self.features[list(self._encoding.means)].notna()
        is_blank = ~np.hstack([has_category, has_number]).any(axis=1)
        if is_blank.any():
            self.findings.append(rows_without_features(table.rows[is_blank][0], is_blank.sum()))

    def _was_yes_or_no(self, name: str) -> bool:
        """Only a column of 0 and 1 has this variance. One that never varied has a scale of 1."""
        mean, scale = self._encoding.means[name], self._encoding.scales[name]
        return math.isclose(scale**2, mean * (1 - mean)) or (mean in (0, 1) and scale == 1)

    def _usual_mark(self, numbers: list[Numbers], separator: str | None) -> str | None:
        """The file's own cells decide. Without them, training's mark holds for a file like its."""
        shown, trained = usual_mark(numbers, separator), self._written.decimal
        if trained is None or any(each.marks for each in numbers):
            return shown
        if separator == self._written.separator:
            return trained
        return shown if shown == trained else None

    def _read_numbers(
        self, name: str, column: Column, numbers: Numbers, stated: str | None, usual: str | None
    ) -> Array:
        trained = self._written.units.get(name)
        if numbers.unit not in (None, trained):
            had = quoted(trained) if trained else "none"
            column.refuse(~column.is_missing, f"has a unit, and in training the column had {had}")
        self._check_signs(name, column, numbers)
        advice = "write yes or no" if self._was_yes_or_no(name) else "correct it"
        return numbers.by_row(stated, usual, advice)

    def _check_signs(self, name: str, column: Column, numbers: Numbers) -> None:
        trained, mean = self._written.signs.get(name, ""), self._encoding.means[name]
        for sign in sorted(set(numbers.signs) - set(trained)):
            rows = column.by_row(numbers.has_sign(sign))
            # A spreadsheet stores 90% as 0.9, so a column of fractions may well have shown it.
            if sign == "%" and abs(mean) > 1:
                column.refuse(
                    rows, f"is a fraction, and training's mean was {mean:.4g}; remove the %"
                )
            if sign in CURRENCIES and (currencies := trained.removesuffix("%")):
                column.refuse(rows, f"is in another currency than training's {currencies}")

    def _compare_with_train(self, name: str, column: Column, values: Array) -> None:
        mean, is_missing = self._encoding.means[name], np.isnan(values)
        distance = np.abs(values - mean) / self._encoding.scales[name]
        column.refuse(distance > _BEYOND_FLOAT32, "is too large a number")
        if name not in self._encoding.flagged:
            self._note(column, is_missing, imputed_numbers)
        if 2 * np.sum(distance > _FAR) > np.sum(~is_missing):
            self._note(column, distance > _FAR, outlying_numbers, mean)

    def _read_categories(self, column: Column, known: list[str]) -> Array:
        """A benchmark's categories aren't keys, so they are made so to be compared."""
        keys = list(value_keys(known))
        by_key = dict(zip(keys, known, strict=True))
        if (YES | NO | {MISSING}).issuperset(keys):
            by_key = {word: by_key[key] for key in keys for word in with_synonyms([key])} | by_key
        by_key |= {each: each for each in known}
        found = column.keys.map(by_key)
        unseen = list(column.texts[found.isna()].unique()[:4])
        self._note(column, column.by_row(found.isna()), unseen_values, unseen)
        return column.by_row(found)

    def _note(
        self, column: Column, rows: Array, kind: Callable[..., Finding], *facts: object
    ) -> None:
        if rows.any():
            self.findings.append(kind(column.header, column.rows[rows][0], rows.sum(), *facts))
