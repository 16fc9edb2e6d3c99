"""Splits in the order of a column, such as a date: the earliest rows train."""

from collections.abc import Sequence

import numpy as np

from fairtune.core.counts import Array
from fairtune.core.errors import Caution, quoted
from fairtune.data.dataset import SPLITS
from fairtune.data.table.column import Column


def split_in_order(
    column: Column, order: Array, unit: Array, fractions: Sequence[float]
) -> tuple[Array, list[str]]:
    """Each row's index into `SPLITS`, and notices of where the cuts are.

    Rows of one `unit` go where its first does, and rows of one moment stay together.
    A split whose fraction is 0 gets no row.
    """
    first = np.full(unit.max() + 1, order.max())
    np.minimum.at(first, unit, order)
    starts, start_of, rows = np.unique(first[unit], return_inverse=True, return_counts=True)
    splits = np.flatnonzero(fractions)
    if len(starts) < len(splits):
        own = "values" if (first[unit] == order).all() else "values that a cluster or bag starts at"
        raise column.error(
            f"data.split needs {len(splits)} different {own}, one for each of "
            f"{', '.join(SPLITS[each] for each in splits)}, and there are {len(starts)}; "
            "name a finer column, or one that marks each row's split"
        )
    cuts = _cuts(np.cumsum(rows) / len(order), np.cumsum(np.take(fractions, splits))[:-1])
    split_of = splits[np.searchsorted(cuts, start_of, side="right")]
    spans = []
    for split, cut in zip(splits, [0, *cuts], strict=True):
        cell = column.cell(int(np.argmax(order == starts[cut])))
        spans.append(f"{SPLITS[split]} from {cell} ({np.sum(split_of == split):,} rows)")
    notices = [f"split by {quoted(column.header)}: {', '.join(spans)}"]
    by_own_moment = splits[np.searchsorted(starts[cuts], order, side="right")]
    if late := np.count_nonzero(by_own_moment != split_of):
        notices.append(
            Caution(
                f"{late:,} rows are in an earlier split than their {quoted(column.header)} says, "
                "to stay with the first row of their cluster or bag. The splits overlap in time, "
                "so figures may flatter a model that will be used on later rows"
            )
        )
    return split_of, notices


def _cuts(shares: Array, targets: Array) -> list[int]:
    """How many moments lie before each cut: the nearest to its share, leaving no split empty."""
    cuts: list[int] = []
    for index, target in enumerate(targets):
        nearest = int(np.abs(shares - target).argmin()) + 1
        lowest, highest = (cuts[-1] if cuts else 0) + 1, len(shares) - (len(targets) - index)
        cuts.append(min(max(nearest, lowest), highest))
    return cuts
