"""A user's table as four splits in bags."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairtune.counts import UNKNOWN, Array, Vocabulary
from fairtune.data.dataset import Dataset
from fairtune.data.population import Population
from fairtune.data.table.bags import NamedBags
from fairtune.data.table.column import listed
from fairtune.data.table.features import read_features
from fairtune.data.table.groups import NO_GROUP, read_groups
from fairtune.data.table.labels import read_labels
from fairtune.data.table.reader import Table, read_table
from fairtune.data.table.settings import TableSettings
from fairtune.data.table.splits import read_splits
from fairtune.errors import InputError


def load(settings: TableSettings) -> Dataset:
    table = _read(settings)
    notices = list(table.notices)
    attributes, group = read_groups(table, settings)
    in_a_group = np.all([codes != NO_GROUP for codes in group.values()], axis=0)
    if not in_a_group.any():
        raise InputError(f"{table.source}: data.groups: no row is in a group of every column")
    if left_out := np.count_nonzero(~in_a_group):
        notices.append(f"left out {left_out:,} of {len(table):,} rows, outside data.groups")
        table = table.where(in_a_group)
        group = {attribute: codes[in_a_group] for attribute, codes in group.items()}

    bags = NamedBags(table[settings.bag]) if settings.bag else None
    label, bag_label, classes = _labels(table, settings, bags)
    if (
        bag_label is not None
        and (at_odds := table[settings.bag or ""].rows[label > bag_label]).size
    ):
        notices.append(
            f"{len(at_odds):,} positive rows lie in negative bags (the first is row {at_odds[0]}), "
            "though the methods take a bag to be positive when any member is"
        )
    features, feature_notices = read_features(table, settings)
    vocabulary = Vocabulary(classes, attributes)
    people = Population(
        features, label, group, vocabulary, bags.of_row if bags else None, bag_label
    )
    if isinstance(settings.split, str):
        split_of, split_notices = read_splits(table[settings.split], people, bags, settings.seed)
    else:
        split_of, split_notices = people.draw_splits(settings.split, settings.seed), []
    notices = [_summary(people), *notices, *feature_notices, *split_notices]
    name = Path(settings.path).name
    return people.as_dataset(split_of, settings, [f"{name}: {notice}" for notice in notices])


def _read(settings: TableSettings) -> Table:
    lists = [
        (key, name) for key in ("drop", "keep", "categorical") for name in getattr(settings, key)
    ]
    return read_table(
        Path(settings.path),
        [(f"data.{key}", name) for key, name in [*settings.roles(), *lists]],
        sheet=settings.sheet,
        encoding=settings.encoding,
        decimal=settings.decimal,
    )


def _labels(
    table: Table, settings: TableSettings, bags: NamedBags | None
) -> tuple[Array, Array | None, tuple[str, str]]:
    """Each row's own label and its bag's, and the classes' names."""
    columns = [table[name] for name in (settings.bag_label, settings.label) if name]
    labels, classes = read_labels(columns, settings.positive, settings.negative)
    if bags and settings.bag_label:
        own = labels[1] if settings.label else np.full(len(table), UNKNOWN)
        return own, bags.agreed(columns[0], labels[0], "label"), classes
    columns[0].refuse(
        labels[0] == UNKNOWN,
        "gives no label, so its bag's is unknown; fill it in, or give data.bag and data.bag_label",
    )
    return labels[0], None, classes


def _summary(people: Population) -> str:
    """How the table was understood, so that a misreading shows before any training."""
    numbers = people.features.select_dtypes("number").columns
    kinds = {"numbers": numbers, "categories": people.features.columns.difference(numbers)}
    parts = [f"{len(people.label):,} rows", f"positive is {people.vocabulary.classes[1]!r}"]
    for attribute, names in people.vocabulary.attributes.items():
        sizes = pd.Series(np.bincount(people.group[attribute], minlength=len(names)), names)
        parts.append(f"{attribute}: {', '.join(f'{name} {n:,}' for name, n in sizes.items())}")
    parts += [f"{kind}: {listed(names, 40)}" for kind, names in kinds.items() if len(names)]
    return "; ".join(parts)
