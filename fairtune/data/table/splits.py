"""Which split each of a table's rows is in: by a column's word or order, by its file, or by lot."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairtune.core.counts import UNKNOWN, Array
from fairtune.core.errors import InputError
from fairtune.core.spelling import spelled
from fairtune.data.dataset import SPLITS, draw_splits
from fairtune.data.table.bags import NamedBags
from fairtune.data.table.clusters import check_whole
from fairtune.data.table.column import Column
from fairtune.data.table.dates import read_order
from fairtune.data.table.ordered_splits import split_in_order
from fairtune.data.table.ranges import DecimalMarks
from fairtune.data.table.reader import Table
from fairtune.data.table.settings import TableSettings
from fairtune.data.table.several_files import check_in_one_file, splits_of_files
from fairtune.data.values import InOrder
from fairtune.findings import Finding
from fairtune.findings.data import audit_from_val, splits_by_file

_SPELLINGS = {
    "train": ["train", "training"],
    "val": ["val", "valid", "validation", "dev"],
    "audit": ["audit"],
    "test": ["test", "testing"],
}
_VAL, _AUDIT = SPLITS.index("val"), SPLITS.index("audit")


def assign_splits(
    table: Table,
    settings: TableSettings,
    bags: NamedBags | None,
    cluster: Array | None,
    unit: Array,
    kept: Array,
    marks: DecimalMarks,
) -> tuple[Array, list[Finding]]:
    """The index into `SPLITS` of each `kept` row, with findings. A `unit` stays together."""
    named = table[settings.cluster_column] if settings.cluster_column else None
    if isinstance(settings.split, str):
        in_order = spelled("data.split", f"{{by: {settings.split}}}")
        advice = f"; to split in its order, give {in_order}"
        split_of = marked_splits(table[settings.split], bags, advice)
        if named and cluster is not None:
            check_whole(named, cluster, split_of)
        findings = [] if _AUDIT in split_of else [audit_from_val()]
        return (_val_halved(split_of, unit, settings.seed) if findings else split_of)[
            kept
        ], findings

    if settings.bag and bags:
        check_in_one_file(table[settings.bag], bags.of_row, "bag")
    if named and cluster is not None:
        check_in_one_file(named, cluster, "cluster")
    paths = settings.paths()
    split_of = splits_of_files(table[settings.sensitive[0]], paths)
    is_shared, findings = kept & (split_of == 0), []
    if not is_shared.any():
        raise InputError(
            f"{table.source}: {spelled('data.groups')} or {spelled('data.ignore')} leaves no row "
            "of this file"
        )
    units = pd.factorize(unit[is_shared])[0]
    if isinstance(settings.split, InOrder):
        column = table[settings.split.by].where(is_shared)
        order = read_order(column, settings.split.format, marks)
        split_of[is_shared], findings = split_in_order(column, order, units, settings.fractions)
    else:
        split_of[is_shared] = _drawn(units, settings)
    split_of = split_of[kept]
    if "val" in paths and "audit" not in paths:
        split_of = _val_halved(split_of, unit[kept], settings.seed)
        paths = paths | {"audit": paths["val"]}
    if len(paths) > 1:
        files = [Path(paths.get(name, settings.path)).name for name in SPLITS]
        parts = zip(SPLITS, np.bincount(split_of, minlength=len(SPLITS)), files, strict=True)
        findings.append(splits_by_file(list(parts)))
    return split_of, findings


def _drawn(unit: Array, settings: TableSettings) -> Array:
    splits = np.flatnonzero(settings.fractions)
    shares = [settings.fractions[each] for each in splits]
    return np.asarray(splits[draw_splits(unit, shares, settings.seed)])


def _val_halved(split_of: Array, unit: Array, seed: int) -> Array:
    """The splits, with half of val's units moved to audit."""
    in_val = np.random.default_rng(seed).permutation(np.unique(unit[split_of == _VAL]))
    return np.where(np.isin(unit, in_val[: len(in_val) // 2]), _AUDIT, split_of)


def marked_splits(column: Column, bags: NamedBags | None = None, advice: str = "") -> Array:
    split_of = np.select([column.holds(_SPELLINGS[name]) for name in SPLITS], range(4), UNKNOWN)
    column.refuse(split_of == UNKNOWN, f"is none of {', '.join(SPLITS)}{advice}")
    if bags:
        bags.agreed(column, split_of, "split")
    for name in ("train", "val", "test"):
        if SPLITS.index(name) not in split_of:
            raise column.error(
                f"no row is marked {name}; mark some, or give fractions in {spelled('data.split')}"
            )
    return split_of
