"""Protected columns as groups."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from fairtune.core.counts import UNGROUPED, Array
from fairtune.core.errors import SettingError, quoted
from fairtune.core.spelling import spelled
from fairtune.data.encoding import MISSING
from fairtune.data.table.columns.cells import (
    NO,
    YES,
    Column,
    read_each,
    value_keys,
    with_synonyms,
)
from fairtune.data.table.columns.numbers import EXAMPLES, DecimalMarks, Selection
from fairtune.data.table.columns.table import RawTable
from fairtune.data.table.names import column_key
from fairtune.data.table.settings import Groups, TableSettings
from fairtune.findings import Finding
from fairtune.findings.data import listed, rows_outside_groups, ungrouped_rows

MAX_GROUPS = 50
MAX_COMBINATIONS = 1000
_NO_GROUP = -1
_ANY_BLANK = "?"
"""Among the values of a group, it stands for every spelling of a missing cell."""


class Grouped(NamedTuple):
    """A table's rows in groups, by protected attribute."""

    attributes: dict[str, tuple[str, ...]]
    """The groups' names. `UNGROUPED` comes last, if a kept row is in no other."""
    group: dict[str, Array]
    kept: Array
    """False for the rows that `data.groups` turns away, and that are in no group at all."""
    findings: list[Finding]


def read_groups(table: RawTable, settings: TableSettings) -> Grouped:
    """Put the rows in groups. A row that lacks one in an attribute still counts in the others."""
    chosen, keys = settings.groups_by_column(), list(map(column_key, settings.sensitive))
    marks = DecimalMarks(table.separator, settings.decimal)
    columns: dict[str, str] = {}
    for key in keys:
        if columns.setdefault(attribute_name(key), key) != key:
            raise table[key].error("its name is too like another protected column's; rename one")

    def coded(key: str) -> tuple[tuple[str, ...], Array]:
        column = table[key]
        if key in chosen:
            return _coded(column, _stated(column, chosen[key], marks))
        return _coded(column, {k: column.holds(own) for k, own in found_groups(column).items()})

    found = read_each(columns, coded)
    lacks = np.array([codes == _NO_GROUP for _, codes in found.values()])
    is_blank = np.array([table[key].is_missing for key in columns.values()])
    kept = ~lacks.all(axis=0) | is_blank.all(axis=0)
    if settings.drops_incomplete_rows:
        kept = ~lacks.any(axis=0)
    is_unexplained = is_blank.all(axis=0) & (not chosen)
    read_each(
        {key: table[key] for key in keys if key not in chosen},
        lambda column: _check_blanks(column, kept, is_unexplained),
    )
    grouped = Grouped({}, {}, kept, [])
    if not kept.all():
        grouped.findings.append(rows_outside_groups(int(np.sum(~kept)), len(kept)))
    for (attribute, (names, codes)), lack in zip(found.items(), lacks, strict=True):
        grouped.group[attribute] = np.where(lack & kept, len(names), codes)
        if rows := int(np.sum(lack & kept)):
            names = (*names, UNGROUPED)
            grouped.findings.append(ungrouped_rows(attribute, rows, int(kept.sum())))
        grouped.attributes[attribute] = names
    if (combinations := math.prod(map(len, grouped.attributes.values()))) > MAX_COMBINATIONS:
        raise SettingError(
            "data.sensitive",
            f"the groups combine in {combinations:,} ways, "
            f"over the limit of {MAX_COMBINATIONS:,}; merge some with {spelled('data.groups')}",
        )
    return grouped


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


def _check_blanks(column: Column, kept: Array, is_unexplained: Array) -> None:
    """Refuse the blanks that may be something else: a row of totals, or a group's name."""
    column.refuse(
        kept & _spelt(column, ["NA", "N.A"]),
        "is a blank protected value, or else a group's name; list it in "
        f"{spelled('data.missing')}, or with the other groups in {spelled('data.groups')}",
    )
    column.refuse(
        is_unexplained,
        "is a blank protected value; fill it in (a word such as 'unknown' makes a group), "
        "remove the row if it is a total or a note, or leave such rows out of the gaps by listing "
        f"the other values in {spelled('data.groups')}",
    )


def _coded(column: Column, found: Mapping[str, Array]) -> tuple[tuple[str, ...], Array]:
    if len(found) < 2:
        raise column.error(f"it has one group only ({listed(found)}), so no gap can be measured")
    if len(found) > MAX_GROUPS:
        raise column.error(
            f"its {len(found):,} groups are over the limit of {MAX_GROUPS}; pick or merge values "
            f"with {spelled('data.groups')}, which also takes ranges like {EXAMPLES}"
        )
    codes = np.full(len(column.rows), _NO_GROUP)
    for code, members in enumerate(found.values()):
        column.refuse(members & (codes != _NO_GROUP), f"is in two of {spelled('data.groups')}")
        codes[members] = code
    return tuple(found), codes


def found_groups(column: Column) -> dict[str, frozenset[str]]:
    if column.is_yes_or_no and len(column.values) > 2:
        return {"no": NO, "yes": YES}
    return {value: frozenset([value]) for value in column.values}


def members(column: Column, groups: Mapping[str, Sequence[str]], selection: Selection) -> Array:
    """By group and row, whether the group's values pick the row's cell.

    A word for a missing cell, such as NA, picks only the cells that spell it, and `?` the others.
    """
    values = list(chain(*groups.values()))
    blanks = {each for each, key in zip(values, value_keys(values), strict=True) if key == MISSING}
    words = blanks - {_ANY_BLANK}

    def picked(own: Sequence[str]) -> Array:
        keys = selection.keys([each for each in own if each not in blanks])
        rows = column.holds(with_synonyms(keys) if column.is_yes_or_no else keys)
        if _ANY_BLANK in own:
            rows = rows | (column.is_missing & ~_spelt(column, words))
        return np.asarray(rows | _spelt(column, words.intersection(own)))

    return np.array(list(map(picked, groups.values())))


def _spelt(column: Column, words: Iterable[str]) -> Array:
    """The rows that have one of these words, in any letter case."""
    folded = [word.casefold().rstrip(".") for word in words]
    return column.by_row(
        column.texts.str.casefold().str.rstrip(".").isin(list(filter(None, folded)))
    )


def _stated(column: Column, groups: Groups, marks: DecimalMarks) -> dict[str, Array]:
    selection = Selection(column, chain(*groups.values()), marks)
    alone = {each: [each] for each in chain(*groups.values())}
    for written, rows in zip(alone, members(column, alone, selection), strict=True):
        if not rows.any():
            is_word = value_keys([written])[0] == MISSING and column.is_missing.any()
            blank = f'. For its blank cells, write "{_ANY_BLANK}"' if is_word else ""
            raise column.error(
                f"{quoted(written)} in {spelled('data.groups')} never occurs; "
                f"{selection.contents()}{blank}"
            )
    return dict(zip(groups, members(column, groups, selection), strict=True))
