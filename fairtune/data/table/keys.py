"""Columns that name who a row is about, and so show that people or households repeat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fairtune.core.counts import UNKNOWN, Array
from fairtune.data.dataset import SPLITS
from fairtune.data.table.key_signs import LEAST_VALUES, KeySigns
from fairtune.data.table.names import column_key
from fairtune.data.table.reader import Table
from fairtune.data.values import NO_CLUSTER
from fairtune.findings import Finding
from fairtune.findings.data import other_cluster_column, repeated_people


class Sampled(Protocol):
    """The settings of a table of rows or of images, as far as they say what was sampled."""

    @property
    def cluster(self) -> str | None: ...

    @property
    def cluster_column(self) -> str | None: ...

    def roles(self) -> list[tuple[str, str]]: ...


@dataclass(frozen=True)
class Key:
    """A column that names who a row is about, and names some more than once."""

    name: str
    """Its `column_key`."""
    header: str
    codes: Array
    """Each row's value, or `UNKNOWN`."""
    is_no_feature: bool
    """False for a key that may be a measurement of the person."""
    is_certain: bool
    """Whether it looks like an id, and its rows also agree on a protected column or the label."""


def repeated_keys(
    table: Table, settings: Sampled, group: Mapping[str, Array], label: Array
) -> list[Key]:
    """The keys that repeat, dropped columns among them. Those that look most like ids come first.

    A column is a key by its header, by the shape of its values, or because rows that share a value
    agree on facts, such as a person's sex, that rows with neighbouring values don't.
    """
    roles = {column_key(name) for _, name in settings.roles()}
    columns = {
        name: each for name, each in {**table.columns, **table.unread}.items() if name not in roles
    }
    found, groups = {}, [*group.values()]
    for name, column in sorted(columns.items()):
        others = [each.codes for each in columns.values() if each is not column]
        if len(column.texts) <= LEAST_VALUES or not (values := KeySigns(column)).may_be_a_key:
            continue
        if values.is_plainly_an_id or values.marks_people(groups, label, others):
            found[name] = values
    has_an_id = settings.cluster_column or any(each.looks_like_an_id for each in found.values())
    keys = []
    for name, values in sorted(found.items(), key=lambda each: not each[1].looks_like_an_id):
        is_no_feature = values.looks_like_an_id or not (has_an_id or values.has_fractions)
        if settings.cluster == NO_CLUSTER:
            is_no_feature = values.is_plainly_an_id
        is_certain = values.looks_like_an_id and values.marks_people(groups, label, [])
        keys.append(Key(name, values.header, values.codes, is_no_feature, is_certain))
    return keys


def key_fault(
    keys: Sequence[Key], kept: Array, unit: Array, split_of: Array, settings: Sampled
) -> tuple[Finding | None, list[Finding]]:
    """Check that each key's rows were kept together: the split's fault, and all the findings.

    `unit` and `split_of` are of the `kept` rows.
    """
    if settings.cluster == NO_CLUSTER:
        return None, []
    findings = []
    for key in keys:
        codes = key.codes[kept]
        named = codes != UNKNOWN
        across = _values_in_several(codes[named], split_of[named])
        named &= split_of == SPLITS.index("audit")
        if not (values := across or _values_in_several(codes[named], unit[named])):
            continue
        has_clusters = settings.cluster_column and unit.max() + 1 < len(unit)
        if key.is_certain or not has_clusters:
            fault = repeated_people(key.header, values, across > 0)
            return fault, [fault]
        if key.is_no_feature:
            findings.append(other_cluster_column(key.header, values, across > 0))
    return None, findings


def _values_in_several(codes: Array, places: Array) -> int:
    one_place = np.zeros(codes.max(initial=0) + 1, places.dtype)
    one_place[codes] = places
    return len(np.unique(codes[places != one_place[codes]]))
