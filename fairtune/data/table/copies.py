"""Rows that are copies of others, as after oversampling, or in files that overlap."""

from functools import reduce

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.data.dataset import SPLITS
from fairtune.data.population import Population
from fairtune.data.values import NO_CLUSTER

_LEAST_COPIES, _LEAST_SHARE = 10, 0.15
"""Of the audit rows. In survey files, half that share can be equal."""
_BEYOND_CHANCE = 10
"""How many times as many pairs of rows must be equal as any column's near misses suggest."""


def copies_fault(people: Population, split_of: Array) -> str | None:
    """Why nothing can be certified, if audit rows equal other rows more often than by chance.

    Strangers who match in every column come with many who match in all but one. Copies don't.
    """
    columns = [each for _, each in people.features.items()]
    columns += map(pd.Series, (people.label, *people.group.values()))
    row = reduce(np.add, map(_hashed, columns, range(len(columns))))
    # Equal rows within a cluster are allowed for.
    rows = pd.DataFrame({"row": row, "unit": people.unit}).drop_duplicates()
    in_audit = split_of[rows.index] == SPLITS.index("audit")
    copied = int(rows["row"].duplicated(keep=False)[in_audit].sum())
    if copied < max(_LEAST_COPIES, _LEAST_SHARE * in_audit.sum()):
        return None
    row = row[rows.index]
    equal = _equal_pairs(row)
    for place, column in enumerate(columns):
        cells = _hashed(column, place)[rows.index]
        near, alike = _equal_pairs(row - cells) - equal, _equal_pairs(cells)
        unlike = len(row) * (len(row) - 1) // 2 - alike
        if _BEYOND_CHANCE * near * alike > equal * unlike:
            return None
    return (
        f"{copied:,} of the {in_audit.sum():,} audit rows equal another row in every column that "
        "is used, which is too many for chance. Held-out rows then aren't new, so figures may "
        "flatter and nothing can be certified. Remove the copies, or set data.cluster: "
        f"{NO_CLUSTER} if every row was sampled on its own"
    )


def _equal_pairs(values: Array) -> int:
    counts = np.bincount(pd.factorize(values)[0])
    return int(counts @ (counts - 1)) // 2


def _hashed(column: "pd.Series[float]", place: int) -> Array:
    """Its cells' hashes, unlike those of the same values in another column."""
    cells = pd.util.hash_pandas_object(column, index=False).to_numpy()
    return np.asarray(pd.util.hash_array(cells + np.uint64(place)))
