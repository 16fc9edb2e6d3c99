"""Values in a sweep file that stand for a range of numbers, such as `<=25` or `26..40`."""

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.data.table.column import Column, listed, value_keys
from fairtune.data.table.numbers import Numbers, usual_mark

EXAMPLES = '"<=25", "26..40" or ">40"'

_NUMBER = r"([-+]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?%?)"
_BOUND = rf"([<>]=?) *{_NUMBER}"
_BOUNDS = re.compile(rf"{_BOUND}(?: *(?:,|&|and)? *{_BOUND})?")
_SPAN = re.compile(rf"{_NUMBER} *(?:\.\.|-|\u2013|to) *{_NUMBER}")
_AND_OVER = re.compile(rf"{_NUMBER} *\+")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


@dataclass(frozen=True)
class Range:
    """The numbers that are within one or two bounds."""

    bounds: tuple[tuple[str, str], ...]
    """Each a comparison and a number, as written."""

    @classmethod
    def parse(cls, written: str) -> "Range | None":
        """The range that a text spells, if it spells one."""
        text = written.strip().lower().replace("≤", "<=").replace("≥", ">=").replace("−", "-")
        if _BOUNDS.fullmatch(text):
            return cls(tuple(re.findall(_BOUND, text)))
        if span := _SPAN.fullmatch(text):
            return cls(((">=", span[1]), ("<=", span[2])))
        over = _AND_OVER.fullmatch(text)
        return cls(((">=", over[1]),)) if over else None

    def holds(self, numbers: Array) -> Array:
        """Whether each number is in it. NaN never is."""
        within = [
            _COMPARISONS[sign](numbers, float(bound.rstrip("%")) / (100 if "%" in bound else 1))
            for sign, bound in self.bounds
        ]
        return np.asarray(np.all(within, axis=0))

    @property
    def opposite(self) -> str:
        """The other numbers, in words."""
        return " or ".join(_OPPOSITES[sign] + bound for sign, bound in self.bounds)


@dataclass(frozen=True)
class DecimalMarks:
    """What settles cells like 1,250 in a column that doesn't itself."""

    separator: str | None = None
    stated: str | None = None
    usual: str | None = None


class Selection:
    """The cells of a column that each of a sweep file's values picks.

    A value that is a cell's own text, as `<30` may be, is that text and no range.
    """

    def __init__(
        self,
        column: Column,
        values: Iterable[str],
        marks: DecimalMarks,
        ranges: Iterable[str] | None = None,
    ) -> None:
        """`ranges` says which of the values are ranges, where training has settled that."""
        self._column, self._marks = column, marks
        self._keys = dict(zip(values := list(values), value_keys(values), strict=True))
        candidates = {each: parsed for each in values if (parsed := Range.parse(each))}
        if ranges is None:
            texts = set(column.keys[column.keys.isin([self._keys[each] for each in candidates])])
            ranges = [each for each in candidates if self._keys[each] not in texts]
            ranges = ranges if ranges and Numbers(self._unnamed(ranges)).are_most_cells else []
        self.ranges = {each: candidates[each] for each in ranges}

    def keys(self, values: Sequence[str]) -> frozenset[str]:
        """The `value_keys` of the cells that any of these values picks."""
        keys = {self._keys[each] for each in values if each not in self.ranges}
        for each in self.ranges.keys() & values:
            keys.update(self._column.keys[self.ranges[each].holds(self._numbers)])
        return frozenset(keys)

    def number_keys(self) -> frozenset[str]:
        """The keys of all the cells that are numbers."""
        return frozenset(self._column.keys[~np.isnan(self._numbers)])

    def contents(self) -> str:
        """What the column has, for a message about a value that picks nothing."""
        found = f"the column has {listed(self._column.values)}"
        if self.ranges:
            lowest, highest = np.nanmin(self._numbers), np.nanmax(self._numbers)
            found = f"its numbers run from {lowest:g} to {highest:g}"
        is_attempt = any(re.search("[<>=]", each) for each in self._keys.keys() - self.ranges)
        if is_attempt and Numbers(self._column).are_most_cells:
            return f"{found}. A range is written in plain numbers, like {EXAMPLES}"
        return found

    def _unnamed(self, ranges: Iterable[str]) -> Column:
        """The column without the words, such as `90+`, that the other values name."""
        words = {key for each, key in self._keys.items() if each not in ranges}
        column = self._column
        return column.blank(column.keys.isin(words).to_numpy() & ~_is_number(column.keys))

    @cached_property
    def _numbers(self) -> Array:
        """By text."""
        numbers, marks = Numbers(self._unnamed(self.ranges)), self._marks
        usual = marks.usual or usual_mark([numbers], marks.separator)
        advice = "a range can't place it, so correct it, or list it beside the range"
        by_text = np.full(len(self._column.texts), np.nan)
        by_text[self._column.codes] = numbers.by_row(marks.stated, usual, advice)
        return by_text


def _is_number(keys: "pd.Series[str]") -> Array:
    return np.asarray(keys.str.fullmatch(r"-?[0-9]+(?:\.[0-9]+)?"))
