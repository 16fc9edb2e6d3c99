"""Held-out images that a method may fit its last layer on, as DFR does.

They are taken from audit, so that val still chooses among all methods on the same rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fairtune.core.counts import Array
from fairtune.core.errors import Caution, InputError, quoted
from fairtune.data.dataset import REWEIGHTING, Dataset, Split


def with_reweighting(data: Dataset, share: float) -> Dataset:
    """Move that share of audit to a split of its own: whole clusters, evenly from every cell."""
    audit = data["audit"]
    cells = data.vocabulary.cells_of(audit.y, audit.group)
    unit = np.arange(len(audit.y)) if audit.cluster is None else audit.cluster
    units, first = np.unique(unit, return_index=True)
    order = np.random.default_rng([data.seed, 2]).permutation(len(units))
    order = order[np.argsort(cells[first][order], kind="stable")]
    is_taken = np.diff(np.floor(np.arange(len(units) + 1) * share)) > 0
    is_moved = np.isin(unit, units[order[is_taken]])
    _check_classes(data, is_moved, share)
    notices = [
        f"data.reweighting takes {is_moved.sum():,} of audit's {len(unit):,} images for methods to "
        f"fit on, which leaves {np.sum(~is_moved):,} to certify with"
    ]
    if lacking := len(np.setdiff1d(cells, cells[is_moved])):
        notices.append(
            Caution(
                f"data.reweighting takes no image from {lacking:,} of audit's combinations of "
                "class and bias, so no method can balance those; raise it, or give audit more"
            )
        )
    parts = {"audit": _part(audit, ~is_moved), REWEIGHTING: _part(audit, is_moved)}
    return replace(data, splits={**data.splits, **parts}, notices=(*data.notices, *notices))


def _check_classes(data: Dataset, is_moved: Array, share: float) -> None:
    """Raise `InputError` if either part would lack a class."""
    label, classes = data["audit"].y, data.vocabulary.classes
    taken = f"data.reweighting: {share:g} of audit's {len(label):,} images"
    if len(missing := np.setdiff1d(data["train"].y, label[is_moved])):
        raise InputError(
            f"{taken} holds none of the class {quoted(classes[missing[0]])}; raise it, or give "
            "audit more images"
        )
    if len(missing := np.setdiff1d(label, label[~is_moved])):
        raise InputError(
            f"{taken} leaves none of the class {quoted(classes[missing[0]])} to certify with; "
            "lower it, or give audit more images"
        )


def _part(split: Split, is_kept: Array) -> Split:
    rows = np.flatnonzero(is_kept)
    x: Any = split.x
    return Split(
        x[rows] if isinstance(x, np.ndarray) else x.only(rows),
        split.y[rows],
        {name: codes[rows] for name, codes in split.group.items()},
        rows=None if split.rows is None else split.rows[rows],
        cluster=None if split.cluster is None else np.unique_inverse(split.cluster[rows])[1],
    )
