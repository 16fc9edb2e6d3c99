"""Protected columns as groups."""

import math
import re
from collections.abc import Sequence

import numpy as np

from fairtune.counts import Array
from fairtune.data.table.column import NO, YES, Column, listed, value_keys, with_synonyms
from fairtune.data.table.names import column_key
from fairtune.data.table.reader import Table
from fairtune.data.table.settings import Groups, TableSettings
from fairtune.errors import InputError, quoted

MAX_GROUPS = 50
MAX_COMBINATIONS = 1000
NO_GROUP = -1


def read_groups(
    table: Table, settings: TableSettings
) -> tuple[dict[str, tuple[str, ...]], dict[str, Array]]:
    """By attribute: its groups' names, and each row's group, which may be `NO_GROUP`."""
    chosen = settings.groups_by_column()
    names, codes = {}, {}
    for key in map(column_key, settings.sensitive):
        attribute = attribute_name(key)
        if attribute in names:
            raise table[key].error("its name is too like another protected column's; rename one")
        names[attribute], codes[attribute] = _read(table[key], chosen.get(key))
    if (combinations := math.prod(map(len, names.values()))) > MAX_COMBINATIONS:
        raise InputError(
            f"{table.source}: data.sensitive: the groups combine in {combinations:,} ways, "
            f"over the limit of {MAX_COMBINATIONS:,}; merge some with data.groups"
        )
    return names, codes


def attribute_name(column: str) -> str:
    """It becomes part of metrics' names, where MLflow allows few symbols."""
    return re.sub(r"[\W_]+", "_", column_key(column)).strip("_")[:100] or "group"


def _read(column: Column, groups: Groups | None) -> tuple[tuple[str, ...], Array]:
    column.refuse(
        column.is_missing,
        "is a blank protected value; fill it in (a word such as 'unknown' makes a group), "
        "or remove the row if it is a total or a note",
    )
    found = _stated(column, groups) if groups else found_groups(column)
    if len(found) < 2:
        raise column.error(f"it has one group only ({listed(found)}), so no gap can be measured")
    if len(found) > MAX_GROUPS:
        raise column.error(
            f"its {len(found):,} groups are over the limit of {MAX_GROUPS}; "
            "pick or merge values with data.groups"
        )
    codes = np.full(len(column.rows), NO_GROUP)
    for code, keys in enumerate(found.values()):
        members = column.holds(keys)
        column.refuse(members & (codes != NO_GROUP), "is in two of data.groups")
        codes[members] = code
    return tuple(found), codes


def found_groups(column: Column) -> dict[str, frozenset[str]]:
    if column.is_yes_or_no and len(column.values) > 2:
        return {"no": NO, "yes": YES}
    return {value: frozenset([value]) for value in column.values}


def _stated(column: Column, groups: Groups) -> dict[str, frozenset[str]]:
    def keys(values: Sequence[str]) -> frozenset[str]:
        return (with_synonyms if column.is_yes_or_no else frozenset)(value_keys(values))

    for written in (value for values in groups.values() for value in values):
        if keys([written]).isdisjoint(column.values):
            raise column.error(
                f"{quoted(written)} in data.groups never occurs; "
                f"the column has {listed(column.values)}"
            )
    return {name: keys(values) for name, values in groups.items()}
