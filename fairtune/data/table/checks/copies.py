"""Finding rows that are copies of others, as after oversampling, or in files that overlap."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.data.dataset import SPLITS
from fairtune.data.population import Population
from fairtune.findings import Finding
from fairtune.findings.data import duplicate_rows

_LEAST_COPIES, _LEAST_SHARE = 10, 0.15
"""Of the rows that are judged. In survey files, half that share can be equal."""
_BEYOND_CHANCE = 10
"""How many times as many pairs of rows must be equal as any column's near misses suggest."""


def copies_fault(people: Population, split_of: Array) -> Finding | None:
    """The finding, if any, that many audit rows are copies of other rows."""
    columns = [each for _, each in people.features.items()]
    columns += map(pd.Series, (people.label, *people.group.values()))
    return find_copies(columns, people.unit, split_of == SPLITS.index("audit"))


def find_copies(
    columns: Sequence["pd.Series[Any]"], unit: Array, is_judged: Array
) -> Finding | None:
    """The finding, if any, that judged rows equal rows of other units more often than by chance.

    Strangers who match in every column come with many who match in all but one. Copies don't.
    """
    row = reduce(np.add, map(_hashed, columns, range(len(columns))))
    # Equal rows within a cluster are allowed for.
    rows = pd.DataFrame({"row": row, "unit": unit}).drop_duplicates()
    is_judged = is_judged[rows.index]
    copied = int(rows["row"].duplicated(keep=False)[is_judged].sum())
    if copied < max(_LEAST_COPIES, _LEAST_SHARE * is_judged.sum()):
        return None
    row = row[rows.index]
    equal = _equal_pairs(row)
    for place, column in enumerate(columns):
        cells = _hashed(column, place)[rows.index]
        near, alike = _equal_pairs(row - cells) - equal, _equal_pairs(cells)
        unlike = len(row) * (len(row) - 1) // 2 - alike
        if _BEYOND_CHANCE * near * alike > equal * unlike:
            return None
    return duplicate_rows(copied, is_judged.sum())


def _equal_pairs(values: Array) -> int:
    counts = np.bincount(pd.factorize(values)[0])
    return int(counts @ (counts - 1)) // 2


def _hashed(column: "pd.Series[float]", place: int) -> Array:
    """Its cells' hashes, unlike those of the same values in another column."""
    cells = pd.util.hash_pandas_object(column, index=False).to_numpy()
    return np.asarray(pd.util.hash_array(cells + np.uint64(place)))
