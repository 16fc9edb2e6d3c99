"""Columns that name who a row is about, and so show that people or households repeat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairtune.counts import Array
from fairtune.data.table.reader import Table
from fairtune.data.table.settings import TableSettings


@dataclass(frozen=True)
class Key:
    name: str
    why_left_out: str | None


def repeated_keys(
    table: Table, settings: TableSettings, group: Mapping[str, Array], label: Array
) -> list[Key]:
    return []


def key_fault(
    keys: Sequence[Key], kept: Array, unit: Array, split_of: Array, settings: TableSettings
) -> tuple[str | None, list[str]]:
    return None, []
