"""Protected columns as groups."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from fairtune.core.counts import Array
from fairtune.core.errors import SettingError, quoted
from fairtune.core.spelling import spelled
from fairtune.data.table.columns.cells import NO, YES, Column, read_each, with_synonyms
from fairtune.data.table.columns.numbers import EXAMPLES, DecimalMarks, Selection
from fairtune.data.table.columns.table import RawTable
from fairtune.data.table.names import column_key
from fairtune.data.table.settings import Groups, TableSettings
from fairtune.findings import Finding
from fairtune.findings.data import listed, rows_outside_groups

MAX_GROUPS = 50
MAX_COMBINATIONS = 1000
NO_GROUP = -1


def read_groups(
    table: RawTable, settings: TableSettings
) -> tuple[dict[str, tuple[str, ...]], dict[str, Array]]:
    """By attribute: its groups' names, and each row's group, which may be `NO_GROUP`."""
    chosen, keys = settings.groups_by_column(), list(map(column_key, settings.sensitive))
    marks = DecimalMarks(table.separator, settings.decimal)
    columns: dict[str, str] = {}
    for key in keys:
        if columns.setdefault(attribute_name(key), key) != key:
            raise table[key].error("its name is too like another protected column's; rename one")
    stated = read_each(
        {key: key for key in keys if key in chosen},
        lambda key: _coded(table[key], _stated(table[key], chosen[key], marks)),
    )
    is_outside = np.any([codes == NO_GROUP for _, codes in stated.values()], axis=0)
    found = read_each(
        {key: table[key] for key in keys if key not in chosen},
        lambda column: _every_value(column, is_outside),
    )
    names, codes = {}, {}
    for attribute, key in columns.items():
        names[attribute], codes[attribute] = (stated | found)[key]
    if (combinations := math.prod(map(len, names.values()))) > MAX_COMBINATIONS:
        raise SettingError(
            "data.sensitive",
            f"the groups combine in {combinations:,} ways, "
            f"over the limit of {MAX_COMBINATIONS:,}; merge some with {spelled('data.groups')}",
        )
    return names, codes


def rows_in_groups(table: RawTable, group: Mapping[str, Array]) -> tuple[Array, list[Finding]]:
    """Whether each row is in a group of every attribute, with a finding if some aren't."""
    kept = np.all([codes != NO_GROUP for codes in group.values()], axis=0)
    if not kept.any():
        raise SettingError("data.groups", f"no row of {table.source} is in a group of every column")
    return kept, [] if kept.all() else [rows_outside_groups(int(np.sum(~kept)), len(kept))]


def attribute_name(column: str) -> str:
    """It becomes part of metrics' names, where MLflow allows few symbols."""
    return re.sub(r"[\W_]+", "_", column_key(column)).strip("_")[:100] or "group"


def group_ranges(table: RawTable, settings: TableSettings) -> dict[str, list[str]]:
    """By `column_key`, the values of `groups` that are ranges, and not cells' own texts."""
    ranges = {
        key: list(Selection(table[key], chain(*groups.values()), DecimalMarks()).ranges)
        for key, groups in settings.groups_by_column().items()
    }
    return {key: own for key, own in ranges.items() if own}


def _every_value(column: Column, is_outside: Array) -> tuple[tuple[str, ...], Array]:
    """A group for each value. A blank does no harm in a row that is left out anyway."""
    column.refuse(
        column.is_missing & ~is_outside,
        "is a blank protected value; fill it in (a word such as 'unknown' makes a group), "
        "remove the row if it is a total or a note, or leave such rows out by listing the "
        f"other values in {spelled('data.groups')}",
    )
    return _coded(column, found_groups(column))


def _coded(column: Column, found: dict[str, frozenset[str]]) -> tuple[tuple[str, ...], Array]:
    if len(found) < 2:
        raise column.error(f"it has one group only ({listed(found)}), so no gap can be measured")
    if len(found) > MAX_GROUPS:
        raise column.error(
            f"its {len(found):,} groups are over the limit of {MAX_GROUPS}; pick or merge values "
            f"with {spelled('data.groups')}, which also takes ranges like {EXAMPLES}"
        )
    codes = np.full(len(column.rows), NO_GROUP)
    for code, keys in enumerate(found.values()):
        members = column.holds(keys)
        column.refuse(members & (codes != NO_GROUP), f"is in two of {spelled('data.groups')}")
        codes[members] = code
    return tuple(found), codes


def found_groups(column: Column) -> dict[str, frozenset[str]]:
    if column.is_yes_or_no and len(column.values) > 2:
        return {"no": NO, "yes": YES}
    return {value: frozenset([value]) for value in column.values}


def _stated(column: Column, groups: Groups, marks: DecimalMarks) -> dict[str, frozenset[str]]:
    selection = Selection(column, chain(*groups.values()), marks)

    def keys(values: Sequence[str]) -> frozenset[str]:
        return (with_synonyms if column.is_yes_or_no else frozenset)(selection.keys(values))

    for written in chain(*groups.values()):
        if not column.holds(keys([written])).any():
            raise column.error(
                f"{quoted(written)} in {spelled('data.groups')} never occurs; "
                f"{selection.contents()}"
            )
    return {name: keys(values) for name, values in groups.items()}
