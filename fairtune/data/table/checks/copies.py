"""Finding rows that are copies of others, as after oversampling, or in files that overlap."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.data.dataset import SPLITS
from fairtune.data.table.checks.keys import Key, Sampled, key_fault
from fairtune.data.values import NO_CLUSTER
from fairtune.findings import Finding
from fairtune.findings.data import duplicate_rows

Columns = Sequence["pd.Series[Any]"]

_LEAST_COPIES, _LEAST_SHARE = 10, 0.15
"""Of the rows that are judged. In survey files, half that share can be equal."""
_BEYOND_CHANCE = 10
"""How many times as many pairs of rows must be equal as any column's near misses suggest."""


def check_independence(
    keys: Sequence[Key],
    columns: Callable[[], Columns],
    kept: Array,
    unit: Array,
    split_of: Array,
    settings: Sampled,
) -> tuple[Finding | None, list[Finding]]:
    """Look for people who repeat, and then for copied rows: the fault, and all the findings.

    With a fault, no test of a limit can be trusted. `columns` gives those that equal rows agree in.
    They, `unit` and `split_of` are of the `kept` rows.
    """
    fault, findings = key_fault(keys, kept, unit, split_of, settings)
    if fault or settings.cluster == NO_CLUSTER:
        return fault, findings
    fault = find_copies(columns(), unit, split_of == SPLITS.index("audit"))
    return fault, [*findings, fault] if fault else findings


def find_copies(columns: Columns, unit: Array, is_judged: Array) -> Finding | None:
    """The finding, if any, that judged rows equal rows of other units more often than by chance.

    Strangers who match in every column come with many who match in all but one. Copies don't.
    """
    # With more rows than the columns can tell apart, equal rows show nothing.
    if math.prod(each.nunique(dropna=False) for each in columns) <= len(unit):
        return None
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
