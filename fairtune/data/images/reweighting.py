"""Held-out images that a method may fit its last layer on, as DFR does.

They are taken from audit, so that val still chooses among all methods on the same rows.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from fairtune.counts import Array
from fairtune.data.dataset import REWEIGHTING, Dataset, Split
from fairtune.errors import InputError


def with_reweighting(data: Dataset, share: float) -> Dataset:
    """Move that share of audit to a split of its own: whole clusters, evenly from every cell."""
    audit = data["audit"]
    unit = np.arange(len(audit.y)) if audit.cluster is None else audit.cluster
    units, first = np.unique(unit, return_index=True)
    cells = data.vocabulary.cells_of(audit.y, audit.group)[first]
    order = np.random.default_rng([data.seed, 2]).permutation(len(units))
    order = order[np.argsort(cells[order], kind="stable")]
    is_taken = np.diff(np.floor(np.arange(len(units) + 1) * share)) > 0
    is_moved = np.isin(unit, units[order[is_taken]])
    if missing := set(data["train"].y.tolist()) - set(audit.y[is_moved].tolist()):
        raise InputError(
            f"data.reweighting: {share:g} of audit's {len(unit):,} images holds none of the class "
            f"{data.vocabulary.classes[min(missing)]}; raise it, or give audit more images"
        )
    parts = {"audit": _part(audit, ~is_moved), REWEIGHTING: _part(audit, is_moved)}
    return replace(data, splits={**data.splits, **parts})


def _part(split: Split, is_kept: Array) -> Split:
    rows = np.flatnonzero(is_kept)
    x = split.x
    if not isinstance(x, np.ndarray):
        x = replace(x, files=[x.files[row] for row in rows], digests=x.digests[rows])
    cluster = None if split.cluster is None else np.unique_inverse(split.cluster[rows])[1]
    return Split(
        cast(Array, x[rows] if x is split.x else x),
        split.y[rows],
        {name: codes[rows] for name, codes in split.group.items()},
        rows=None if split.rows is None else split.rows[rows],
        cluster=cluster,
    )
