"""Columns that name who a row is about, and so show that people or households repeat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fairtune.core.counts import UNKNOWN, Array
from fairtune.core.errors import Caution, quoted
from fairtune.data.dataset import SPLITS
from fairtune.data.settings import FIRST_READING
from fairtune.data.table.key_signs import LEAST_VALUES, KeySigns
from fairtune.data.table.names import column_key
from fairtune.data.table.reader import Table
from fairtune.data.values import NO_CLUSTER


class Sampled(Protocol):
    """The settings of a table of rows or of images, as far as they say what was sampled."""

    @property
    def cluster(self) -> str | None: ...

    @property
    def cluster_column(self) -> str | None: ...

    @property
    def reading(self) -> int: ...

    def roles(self) -> list[tuple[str, str]]: ...


@dataclass(frozen=True)
class Key:
    """A column that names who a row is about, and names some more than once."""

    name: str
    """Its `column_key`."""
    header: str
    codes: Array
    """Each row's value, or `UNKNOWN`."""
    why_left_out: str | None
    """Why it is no feature. None for one that may be a measurement of the person."""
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
        why = "it looks like the id of a person or household; list it in data.keep to use it"
        is_left_out = is_no_feature and settings.reading > FIRST_READING
        is_certain = values.looks_like_an_id and values.marks_people(groups, label, [])
        keys.append(
            Key(name, values.header, values.codes, why if is_left_out else None, is_certain)
        )
    return keys


def key_fault(
    keys: Sequence[Key], kept: Array, unit: Array, split_of: Array, settings: Sampled
) -> tuple[str | None, list[str]]:
    """Why nothing can be certified, if a key's rows weren't kept together, and the warnings.

    `unit` and `split_of` are of the `kept` rows.
    """
    if settings.cluster == NO_CLUSTER:
        return None, []
    doubts: list[str] = []
    for key in keys:
        codes = key.codes[kept]
        named = codes != UNKNOWN
        if across := _values_in_several(codes[named], split_of[named]):
            where = f"{across:,} of its values are in more than one split"
        else:
            named &= split_of == SPLITS.index("audit")
            if not (within := _values_in_several(codes[named], unit[named])):
                continue
            where = f"{within:,} of its values repeat in the audit split"
        seen = (
            f"column {quoted(key.header)} looks like the id of a person or household, and {where}"
        )
        if settings.cluster_column and unit.max() + 1 < len(unit) and not key.is_certain:
            if key.why_left_out:
                doubt = "if that is the unit that was sampled, name it there instead"
                doubts.append(Caution(f"{seen}, though data.cluster is set; {doubt}"))
            continue
        fault = (
            f"{seen}. Held-out rows then aren't new, so figures may flatter and nothing can be "
            f"certified. Set data.cluster: {key.header} to keep each one's rows together, or "
            f"data.cluster: {NO_CLUSTER} if every row was sampled on its own"
        )
        return fault, [Caution(fault)]
    return None, doubts


def _values_in_several(codes: Array, places: Array) -> int:
    one_place = np.zeros(codes.max(initial=0) + 1, places.dtype)
    one_place[codes] = places
    return len(np.unique(codes[places != one_place[codes]]))
