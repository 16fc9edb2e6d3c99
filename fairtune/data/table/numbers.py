"""Cells as numbers, with a decimal point or a decimal comma. What could be either is refused."""

import re
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.core.spelling import spelled
from fairtune.data.table.column import Column

_MARKS = {".": ",", ",": "."}
"""Each decimal mark, with the thousands separator that goes with it."""
_THOUSANDS = r"-?[1-9][0-9]{0,2}\.[0-9]{3}"
_SPACERS = " '\u2019"
CURRENCIES = "$€£¥₹"
_CURRENCY = f" ?[{CURRENCIES}] ?"
# Among categories these may mean something; among numbers they can only mean "not given".
_NO_NUMBER = ["", "-", "--", "\u2013", "\u2014", "none", "missing", "unknown"]
# Keeps sums of squares finite. No measurement is this large.
_LARGEST = 1e100


class Numbers:
    """A column's cells, read with each decimal mark."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self._is_given = ~column.keys.isin(_NO_NUMBER).to_numpy()
        is_plain = column.is_plain_number & ~np.asarray(column.texts.str.fullmatch(_THOUSANDS))
        texts = (
            column.texts[~is_plain]
            .str.normalize("NFKC")
            .str.lower()
            .str.replace("\u2212", "-")
            .str.replace(_CURRENCY, "", regex=True)
            .str.replace(r"^\((.*)\)$", r"-\1", regex=True)
        )
        scale = np.where(texts.str.endswith("%"), 100, 1)
        texts = texts.str.removesuffix("%").str.rstrip()
        unit = None if is_plain.any() else _common_unit(texts[self._is_given])
        texts = texts.str.removesuffix(unit) if unit else texts
        self.unit = unit and unit.strip()
        self._readings = {}
        for mark, plain in _read_plain(column.texts[is_plain]).items():
            values = np.empty(len(is_plain))
            values[is_plain], values[~is_plain] = plain, _read(texts, mark) / scale
            self._readings[mark] = np.where(np.isnan(column.stored), values, column.stored)
        self._is_number = ~np.isnan(self._readings["."]) | ~np.isnan(self._readings[","])

    @cached_property
    def are_most_cells(self) -> bool:
        numbers, given = map(self._column.by_row, (self._is_number, self._is_given))
        return bool(2 * numbers.sum() > given.sum())

    @property
    def distinct(self) -> int:
        """How many different texts are numbers."""
        return int(self._is_number.sum())

    @cached_property
    def words(self) -> list[str]:
        """The texts that are neither numbers nor missing, in one spelling each."""
        keys = self._column.keys[self._is_given & ~self._is_number].drop_duplicates()
        return self._column.texts[keys.index].tolist()

    @cached_property
    def signs(self) -> str:
        """The currency and percent signs in its cells."""
        return "".join(sign for sign in f"{CURRENCIES}%" if self.has_sign(sign).any())

    def may_be(self, numbers: Array) -> Array:
        """By distinct text, whether it is one of these numbers, by the column's decimal mark."""
        return np.isin(self._readings[self._own_mark() or "."], numbers)

    def has_sign(self, sign: str) -> Array:
        """By distinct text."""
        return np.asarray(self._column.texts.str.contains(sign, regex=False))

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that some cell can't be read without."""
        return {
            mark
            for mark, other in _MARKS.items()
            if (self._is_number & np.isnan(self._readings[other])).any()
        }

    def by_row(
        self, stated: str | None = None, usual: str | None = None, advice: str = "correct it"
    ) -> Array:
        """NaN where missing. `usual` settles cells like 1,234 where the column itself doesn't."""
        column = self._column
        column.refuse(
            column.by_row(self._is_given & ~self._is_number),
            f"isn't a number; {advice}",
        )
        mark = stated or self._own_mark() or usual
        if mark is None:
            column.refuse(
                column.by_row(self._is_number & (self._readings["."] != self._readings[","])),
                "may be in thousands or have three decimals; give the decimal mark, '.' or ',', "
                f"in {spelled('data.decimal')}",
            )
        values = self._readings[mark or "."]
        why = f"{spelled('data.decimal')} is {stated!r}" if stated else f"other rows use {mark!r}"
        column.refuse(
            column.by_row(self._is_number & np.isnan(values)),
            f"has another decimal mark: {why}",
        )
        column.refuse(column.by_row(np.abs(values) > _LARGEST), "is too large a number")
        return column.by_row(values)

    def _own_mark(self) -> str | None:
        """In a column with both marks, the commoner one, so that the odd row is the one named."""
        readable = {
            mark: self._column.by_row(~np.isnan(self._readings[mark])).sum() for mark in _MARKS
        }
        return max(sorted(self.marks), key=readable.__getitem__, default=None)

    @property
    def has_comma(self) -> bool:
        return bool(self._column.texts.str.contains(",", regex=False).any())


def usual_mark(columns: Iterable[Numbers], separator: str | None) -> str | None:
    """The decimal mark that a file's columns agree on, if they show one."""
    columns = list(columns)
    marks = {mark for column in columns for mark in column.marks}
    if marks:
        return marks.pop() if len(marks) == 1 else None
    # Where the decimal mark is a comma, spreadsheets separate cells by something else.
    return "." if separator == "," and not any(each.has_comma for each in columns) else None


def _common_unit(given: "pd.Series[str]") -> str | None:
    """`71.3 kg` is a number only if every cell is in kg: `5k` beside `300` would be misread."""
    unit = re.search(r"(?<=[0-9]) ?[a-z][a-z/]*$", given.iloc[0]) if len(given) else None
    return unit[0] if unit and given.str.endswith(unit[0]).all() else None


def _read_plain(texts: "pd.Series[str]") -> dict[str, Array]:
    """By decimal mark, the values of numbers that have nothing but digits and a decimal point."""
    values = texts.astype("float64[pyarrow]").to_numpy(float)
    return {".": values, ",": np.where(texts.str.contains(".", regex=False), np.nan, values)}


def _read(texts: "pd.Series[str]", mark: str) -> Array:
    between = f"[{_MARKS[mark]}{_SPACERS}]"
    point = re.escape(mark)
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{between}[0-9]{{3}})+)"
    pattern = rf"[+-]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:e[+-]?[0-9]{{1,3}})?"
    valid = texts.where(texts.str.fullmatch(pattern))
    plain = valid.str.replace(between, "", regex=True).str.replace(mark, ".")
    return plain.astype(float).to_numpy()
