"""Splits in the order of a column, such as a date: the earliest rows train."""

from collections.abc import Sequence

import numpy as np

from fairtune.core.counts import Array
from fairtune.core.spelling import spelled
from fairtune.data.dataset import SPLITS
from fairtune.data.table.column import Column
from fairtune.findings import Finding
from fairtune.findings.data import splits_in_order, splits_overlap_in_time


def split_in_order(
    column: Column, order: Array, unit: Array, fractions: Sequence[float]
) -> tuple[Array, list[Finding]]:
    """Each row's index into `SPLITS`, and findings on where the cuts are.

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
            f"{spelled('data.split')} needs {len(splits)} different {own}, one for each of "
            f"{', '.join(SPLITS[each] for each in splits)}, and there are {len(starts)}; "
            "name a finer column, or one that marks each row's split"
        )
    cuts = _cuts(np.cumsum(rows) / len(order), np.cumsum(np.take(fractions, splits))[:-1])
    split_of = splits[np.searchsorted(cuts, start_of, side="right")]
    spans = []
    for split, cut in zip(splits, [0, *cuts], strict=True):
        first_cell = column.text(int(np.argmax(order == starts[cut])))
        spans.append((SPLITS[split], int(np.sum(split_of == split)), first_cell))
    findings = [splits_in_order(column.header, spans)]
    by_own_moment = splits[np.searchsorted(starts[cuts], order, side="right")]
    if late := np.count_nonzero(by_own_moment != split_of):
        findings.append(splits_overlap_in_time(column.header, int(late)))
    return split_of, findings


def _cuts(shares: Array, targets: Array) -> list[int]:
    """How many moments lie before each cut: the nearest to its share, leaving no split empty."""
    cuts: list[int] = []
    for index, target in enumerate(targets):
        nearest = int(np.abs(shares - target).argmin()) + 1
        lowest, highest = (cuts[-1] if cuts else 0) + 1, len(shares) - (len(targets) - index)
        cuts.append(min(max(nearest, lowest), highest))
    return cuts
