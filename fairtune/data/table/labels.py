"""Label columns as 1, 0 or unknown. No value is taken for negative on a guess."""

from collections.abc import Sequence

import numpy as np

from fairtune.counts import UNKNOWN, Array
from fairtune.data.table.column import NO, YES, Column, listed, value_keys
from fairtune.errors import quoted


def read_labels(
    columns: Sequence[Column], positive: Sequence[str], negative: Sequence[str]
) -> tuple[list[Array], tuple[str, str]]:
    """Each column's labels, and the two classes' names. The first column must have both."""
    main = columns[0]
    for column in columns:
        if not column.values:
            raise column.error("it has no label in any row")
    by_frequency = _by_frequency(main)
    if not positive and not (YES | NO).issuperset(by_frequency[:2]):
        raise main.error(f"set data.positive to the positive one of {listed(main.values)}")
    positives = _with_synonyms(positive or ["yes"])
    if not positives.intersection(main.values):
        if main.is_yes_or_no and positives in (YES, NO):
            raise main.error(f"no row is positive: all have {listed(main.values)}")
        raise main.error(
            f"data.positive ({listed(positive)}) never occurs; the column has {listed(main.values)}"
        )
    for written in positive:
        if not _with_synonyms([written]).intersection(main.values):
            raise main.error(f"{quoted(written)} in data.positive never occurs")
    others = [value for value in by_frequency if value not in positives]
    negatives = _with_synonyms(negative or others[:1])
    if both := positives & negatives:
        raise main.error(f"{quoted(min(both))} is in both data.positive and data.negative")
    if not negatives:
        raise main.error("it has only positive labels, so there are only positive bags")

    names = (_class_name(negatives), _class_name(positives))
    return [_labels(column, positives, negatives, names) for column in columns], names


def _labels(
    column: Column, positives: set[str], negatives: set[str], names: tuple[str, str]
) -> Array:
    is_positive, is_negative = column.holds(positives), column.holds(negatives)
    column.refuse(
        ~(is_positive | is_negative | column.is_missing),
        f"is a third label beside {quoted(names[1])} and {quoted(names[0])}; correct it, "
        "or list every value in data.positive or data.negative",
    )
    return np.where(column.is_missing, UNKNOWN, is_positive)


def _by_frequency(column: Column) -> list[str]:
    counts = np.bincount(column.codes)
    totals = column.keys.to_frame("key").assign(rows=counts).groupby("key")["rows"].sum()
    return [str(key) for key in totals.sort_values(ascending=False, kind="stable").index if key]


def _with_synonyms(written: Sequence[str]) -> set[str]:
    """Yes, true and 1 stand for each other, as do no, false and 0."""
    keys = set(value_keys(written))
    return keys.union(*(words for words in (YES, NO) if keys & words))


def _class_name(keys: set[str]) -> str:
    words = [word for word, synonyms in (("no", NO), ("yes", YES)) if synonyms <= keys]
    return " or ".join([*words, *sorted(keys - YES - NO)])
