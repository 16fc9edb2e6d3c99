"""Label columns as 1, 0 or unknown. No value is taken for negative on a guess."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fairtune.core.counts import UNKNOWN, Array
from fairtune.core.errors import quoted
from fairtune.core.spelling import spelled
from fairtune.data.classes import Classes
from fairtune.data.table.column import NO, YES, Column, listed, value_keys, with_synonyms
from fairtune.data.table.ranges import DecimalMarks, Range, Selection


def read_labels(
    columns: Sequence[Column],
    positive: Sequence[str],
    negative: Sequence[str],
    marks: DecimalMarks | None = None,
) -> tuple[list[Array], Classes]:
    """Each column's labels, and the classes from the first, which must have both."""
    main, *others = readers = [
        _Labels(column, positive, negative, marks or DecimalMarks()) for column in columns
    ]
    main.check_both_occur()
    for written in positive:
        if not any(reader.keys([written]) & set(reader.column.values) for reader in readers):
            raise main.never_occurs([written])
    labels = [main.by_row(), *(other.by_row(main.negatives) for other in others)]
    return labels, main.classes()


def range_names(
    ranges: Mapping[str, Range], positive: Sequence[str], negative: Sequence[str]
) -> tuple[str, str]:
    """What to call the negative and the positive class, where ranges make them."""
    name, only = " or ".join(positive), ranges.get(positive[0]) if len(positive) == 1 else None
    return " or ".join(negative) or (only.opposite if only else f"not {name}"), name


class _Labels:
    def __init__(
        self, column: Column, positive: Sequence[str], negative: Sequence[str], marks: DecimalMarks
    ) -> None:
        if not column.values:
            raise column.error("it has no label in any row")
        self.column = column
        self._positive, self._negative = positive, negative
        self._selection = Selection(column, [*(positive or ["yes"]), *negative], marks)
        by_frequency = list(column.rows_by_value.index)
        # Judged by the commonest two, so that a typing slip is reported as one.
        self._is_yes_or_no = (YES | NO).issuperset(by_frequency[:2])
        self.positives = self.keys(positive or ["yes"])
        self._has_positive = not self.positives.isdisjoint(by_frequency)
        commonest_other = [value for value in by_frequency if value not in self.positives][:1]
        # Where no row is positive, the commonest value may be another word for positive.
        self.negatives = self._with_synonyms(value_keys(commonest_other * self._has_positive))
        if negative:
            self.negatives = self.keys(negative)
        elif self._selection.ranges:
            self.negatives = self._with_synonyms(self._selection.number_keys() - self.positives)
        if both := self.positives & self.negatives:
            raise column.error(
                f"{quoted(min(both))} is in both {spelled('data.positive')} and "
                f"{spelled('data.negative')}"
            )

    def keys(self, written: Sequence[str]) -> frozenset[str]:
        return self._with_synonyms(self._selection.keys(written))

    def _with_synonyms(self, keys: Iterable[str]) -> frozenset[str]:
        return (with_synonyms if self._is_yes_or_no else frozenset)(keys)

    def classes(self) -> Classes:
        """The negative and the positive class. Those that ranges make are named after them."""
        keys = self.negatives, self.positives
        if not (ranges := self._selection.ranges):
            return Classes(tuple(map(self.name, keys)), self.spellings(), keys)
        names = range_names(ranges, self._positive, self._negative)
        written = [names[0], *self._negative], [names[1], *self._positive]
        return Classes(
            names, names, tuple(a.union(value_keys(b)) for a, b in zip(keys, written, strict=True))
        )

    def name(self, keys: frozenset[str]) -> str:
        words = {
            word: synonyms for word, synonyms in (("no", NO), ("yes", YES)) if synonyms <= keys
        }
        return " or ".join([*words, *sorted(keys.difference(*words.values()))])

    def spellings(self) -> tuple[str, str]:
        """The negative and the positive class as the column writes them."""
        negatives, positives = map(self._spelt, (self.negatives, self.positives))
        if len(negatives) > 1 and len(positives) == 1:
            return f"not {positives[0]}", positives[0]
        return " or ".join(negatives) or f"not {' or '.join(positives)}", " or ".join(positives)

    def _spelt(self, keys: frozenset[str]) -> list[str]:
        """The commonest spelling of each label among these. Words for yes, or for no, are one."""
        synonyms = [words for words in (NO, YES) if words <= keys]
        labels = [*synonyms, *([key] for key in sorted(keys.difference(*synonyms)))]
        return list(filter(None, map(self.column.spelling, labels)))

    def check_both_occur(self) -> None:
        values = listed(self.column.values)
        if not self._positive and not self._is_yes_or_no:
            raise self.column.error(
                f"name the positive one of {values} in {spelled('data.positive')}"
            )
        if not self._has_positive and self._positive:
            raise self.never_occurs(self._positive)
        if not self._has_positive:
            raise self.column.error(f"no row is positive: all have {values}")
        if not self.negatives:
            raise self.column.error("it has only positive labels, so there are only positive bags")

    def never_occurs(self, written: Sequence[str]) -> Exception:
        return self.column.error(
            f"{spelled('data.positive')} ({listed(written)}) never occurs; "
            f"{self._selection.contents()}"
        )

    def by_row(self, known_negatives: frozenset[str] = frozenset()) -> Array:
        column, negatives = self.column, self.negatives or self._with_synonyms(known_negatives)
        names = (
            self.classes().names[::-1]
            if self._selection.ranges
            else map(self.name, [self.positives, negatives])
        )
        is_positive = column.holds(self.positives)
        column.refuse(
            ~(is_positive | column.holds(negatives) | column.is_missing),
            f"is a third label beside {listed(names)}; correct it, list every value in "
            f"{spelled('data.positive')} or {spelled('data.negative')}, or leave such rows out "
            f"with {spelled('data.ignore')}",
        )
        return np.where(column.is_missing, UNKNOWN, is_positive)
