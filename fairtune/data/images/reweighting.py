"""Held-out images that a method may fit its last layer on, as DFR does.

They are taken from audit, so that val still chooses among all methods on the same rows.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fairtune.core.counts import Array
from fairtune.core.errors import SettingError, quoted
from fairtune.data.dataset import REWEIGHTING, Dataset, Split
from fairtune.findings.images import reweighting_lacks_cells, reweighting_split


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
    findings = [reweighting_split(is_moved.sum(), len(unit))]
    if lacking := len(np.setdiff1d(cells, cells[is_moved])):
        findings.append(reweighting_lacks_cells(lacking))
    parts = {"audit": _part(audit, ~is_moved), REWEIGHTING: _part(audit, is_moved)}
    return replace(data, splits={**data.splits, **parts}, findings=(*data.findings, *findings))


def _check_classes(data: Dataset, is_moved: Array, share: float) -> None:
    """Raise `InputError` if either part would lack a class."""
    label, classes = data["audit"].y, data.vocabulary.classes
    taken = f"{share:g} of audit's {len(label):,} images"
    if len(missing := np.setdiff1d(data["train"].y, label[is_moved])):
        raise SettingError(
            "data.reweighting",
            f"{taken} holds none of the class {quoted(classes[missing[0]])}; raise it, or give "
            "audit more images",
        )
    if len(missing := np.setdiff1d(label, label[~is_moved])):
        raise SettingError(
            "data.reweighting",
            f"{taken} leaves none of the class {quoted(classes[missing[0]])} to certify with; "
            "lower it, or give audit more images",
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
