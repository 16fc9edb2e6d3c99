"""A column that names each row's split."""

import numpy as np

from fairtune.counts import UNKNOWN, Array
from fairtune.data.dataset import SPLITS
from fairtune.data.table.bags import NamedBags
from fairtune.data.table.clusters import check_whole
from fairtune.data.table.column import Column

_SPELLINGS = {
    "train": ["train", "training"],
    "val": ["val", "valid", "validation", "dev"],
    "audit": ["audit"],
    "test": ["test", "testing"],
}
VAL_HALVED = "no row is marked audit, so half of val serves as audit"
_VAL, _AUDIT = SPLITS.index("val"), SPLITS.index("audit")


def read_splits(
    column: Column, bags: NamedBags | None, clusters: Column | None, unit: Array, seed: int
) -> tuple[Array, list[str]]:
    """Each row's index into `SPLITS`, with a notice if audit had to be taken from val.

    Rows of one `unit` stay together.
    """
    split_of = marked_splits(column, bags)
    if clusters:
        check_whole(clusters, split_of, SPLITS)
    if _AUDIT in split_of:
        return split_of, []
    in_val = np.random.default_rng(seed).permutation(np.unique(unit[split_of == _VAL]))
    split_of[np.isin(unit, in_val[: len(in_val) // 2])] = _AUDIT
    return split_of, [VAL_HALVED]


def marked_splits(column: Column, bags: NamedBags | None = None) -> Array:
    split_of = np.select([column.holds(_SPELLINGS[name]) for name in SPLITS], range(4), UNKNOWN)
    column.refuse(split_of == UNKNOWN, f"is none of {', '.join(SPLITS)}")
    if bags:
        bags.agreed(column, split_of, "split")
    for name in ("train", "val", "test"):
        if SPLITS.index(name) not in split_of:
            raise column.error(f"no row is marked {name}; mark some, or give data.split fractions")
    return split_of
