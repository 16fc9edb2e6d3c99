"""Label columns as 1, 0 or unknown. No value is taken for negative on a guess."""

from collections.abc import Sequence

import numpy as np

from fairtune.counts import UNKNOWN, Array
from fairtune.data.classes import Classes
from fairtune.data.table.column import NO, YES, Column, listed, value_keys, with_synonyms
from fairtune.errors import quoted


def read_labels(
    columns: Sequence[Column], positive: Sequence[str], negative: Sequence[str]
) -> tuple[list[Array], Classes]:
    """Each column's labels, and the classes from the first, which must have both."""
    main, *others = readers = [_Labels(column, positive, negative) for column in columns]
    main.check_both_occur()
    for written in positive:
        if not any(reader.keys([written]) & set(reader.column.values) for reader in readers):
            raise main.never_occurs([written])
    labels = [main.by_row(), *(other.by_row(main.negatives) for other in others)]
    keys = main.negatives, main.positives
    return labels, Classes(tuple(map(main.name, keys)), main.spellings(), keys)


class _Labels:
    def __init__(self, column: Column, positive: Sequence[str], negative: Sequence[str]) -> None:
        if not column.values:
            raise column.error("it has no label in any row")
        self.column = column
        self._positive = positive
        by_frequency = list(column.rows_by_value.index)
        # Judged by the commonest two, so that a typing slip is reported as one.
        self._is_yes_or_no = (YES | NO).issuperset(by_frequency[:2])
        self.positives = self.keys(positive or ["yes"])
        self._has_positive = not self.positives.isdisjoint(by_frequency)
        commonest_other = [value for value in by_frequency if value not in self.positives][:1]
        # Where no row is positive, the commonest value may be another word for positive.
        self.negatives = self.keys(negative or commonest_other * self._has_positive)
        if both := self.positives & self.negatives:
            raise column.error(f"{quoted(min(both))} is in both data.positive and data.negative")

    def keys(self, written: Sequence[str]) -> frozenset[str]:
        return (with_synonyms if self._is_yes_or_no else frozenset)(value_keys(written))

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
            raise self.column.error(f"set data.positive to the positive one of {values}")
        if not self._has_positive and self._positive:
            raise self.never_occurs(self._positive)
        if not self._has_positive:
            raise self.column.error(f"no row is positive: all have {values}")
        if not self.negatives:
            raise self.column.error("it has only positive labels, so there are only positive bags")

    def never_occurs(self, written: Sequence[str]) -> Exception:
        return self.column.error(
            f"data.positive ({listed(written)}) never occurs; "
            f"the column has {listed(self.column.values)}"
        )

    def by_row(self, known_negatives: frozenset[str] = frozenset()) -> Array:
        column, negatives = self.column, self.negatives or self.keys(list(known_negatives))
        is_positive = column.holds(self.positives)
        column.refuse(
            ~(is_positive | column.holds(negatives) | column.is_missing),
            f"is a third label beside {listed(map(self.name, [self.positives, negatives]))}; "
            "correct it, or list every value in data.positive or data.negative",
        )
        return np.where(column.is_missing, UNKNOWN, is_positive)
