"""A label column with more than two classes, told from one with slips, numbers or ids."""

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.core.spelling import spelled
from fairtune.data.classes import Classes
from fairtune.data.table.column import NO, YES, Column, listed
from fairtune.data.table.numbers import Numbers

MAX_CLASSES = 100
MIN_CLASS_ROWS = 5

# Ratings and grades have this many steps at most; counts and amounts have more.
_MOST_NUMBERED_CLASSES = 20
_FEW_NUMBERS = 5
_MOST_SLIPS = 0.01


def has_many_classes(column: Column) -> bool:
    """Whether it has over two values, and isn't a column of yes and no with a few slips."""
    rows = column.rows_by_value
    is_other = ~rows.index.isin(YES | NO)
    if is_other[:2].any():
        return len(rows) > 2
    classes = is_other.sum() + sum(rows.index.isin(words).any() for words in (YES, NO))
    are_slips = rows[is_other].sum() < max(MIN_CLASS_ROWS, _MOST_SLIPS * rows.sum())
    return bool(classes > 2 and not are_slips)


def read_many_classes(column: Column, in_bags: bool) -> tuple[Array, Classes]:
    """Each row's class, or -1 where it has none; and the classes. Raises `InputError`."""
    _refuse_ids_and_amounts(column)
    rows = column.rows_by_value
    merging = (
        f"or make two classes of them with {spelled('data.positive')} and "
        f"{spelled('data.negative')}"
    )
    is_scale = len(rows) > _FEW_NUMBERS and Numbers(column).are_most_cells
    ranging = f'. {spelled("data.positive")} also takes a range, like ">=10"' * is_scale
    if in_bags:
        raise column.error(
            f"it has {len(rows)} labels, and bags take two: name the positive one of "
            f"{listed(column.values)} in {spelled('data.positive')} and the others in "
            f"{spelled('data.negative')}, or keep them all with `trainer: trees` and no "
            f"bags{ranging}"
        )
    if len(rows) > MAX_CLASSES:
        raise column.error(
            f"its {len(rows):,} labels are over the limit of {MAX_CLASSES}; merge some, {merging}"
        )
    column.refuse(
        column.holds(rows.index[rows < MIN_CLASS_ROWS]),
        f"is a label that under {MIN_CLASS_ROWS} rows have, among {listed(rows.index)}; "
        f"correct it, leave such rows out with {spelled('data.ignore')}, {merging}{ranging}",
    )
    names = column.values
    if all(map(str.isdecimal, names)):
        names = sorted(names, key=int)
    keys = tuple(frozenset([name]) for name in names)
    label = column.by_row(pd.Index(names).get_indexer(pd.Index(column.keys)))
    return label.astype(np.int64), Classes(tuple(names), tuple(map(column.spelling, keys)), keys)


def _refuse_ids_and_amounts(column: Column) -> None:
    rows = column.rows_by_value
    if len(rows) <= _MOST_NUMBERED_CLASSES:
        return
    found = f"it has {len(rows):,} different values ({listed(rows.index[:4], 3)})"
    if Numbers(column).are_most_cells:
        raise column.error(
            f"{found}, so it looks like an amount or an id. fairtune predicts classes, not "
            "numbers: name another column, or give the positive range in "
            f"{spelled('data.positive')}, "
            'like ">=10"'
        )
    if 2 * len(rows) > rows.sum():
        raise column.error(f"{found}, so it looks like an id; name the column of the outcome")
