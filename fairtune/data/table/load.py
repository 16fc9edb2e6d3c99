"""A user's table as four splits."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from fairtune.core.counts import UNKNOWN, Array
from fairtune.core.errors import Caution, InputError, titled
from fairtune.data.classes import Classes
from fairtune.data.dataset import Dataset
from fairtune.data.population import Population
from fairtune.data.summary import summary
from fairtune.data.table.bags import NamedBags
from fairtune.data.table.clusters import joined, read_clusters
from fairtune.data.table.copies import copies_fault
from fairtune.data.table.features import read_features
from fairtune.data.table.groups import NO_GROUP, read_groups
from fairtune.data.table.keys import key_fault, repeated_keys
from fairtune.data.table.labels import read_labels
from fairtune.data.table.many_classes import has_many_classes, read_many_classes
from fairtune.data.table.ranges import DecimalMarks
from fairtune.data.table.reader import Table
from fairtune.data.table.rows import read_rows
from fairtune.data.table.settings import TableSettings
from fairtune.data.table.splits import assign_splits
from fairtune.data.table.weights import read_weights
from fairtune.data.values import NO_CLUSTER


def load(settings: TableSettings) -> Dataset:
    table = read_rows(settings)
    attributes, group = read_groups(table, settings)
    kept = np.all([codes != NO_GROUP for codes in group.values()], axis=0)
    bags = NamedBags(table[settings.bag]) if settings.bag else None
    clusters = table[settings.cluster_column] if settings.cluster_column else None
    label, bag_label, classes = _labels(table, settings, bags, kept)
    keys = repeated_keys(table, settings, group, label)
    unusable = {each.name: each.why_left_out for each in keys if each.why_left_out}
    features, written, feature_notices = read_features(table, settings, unusable)
    marks, weight = DecimalMarks(table.separator, settings.decimal, written.decimal), None
    if settings.weight:
        weight = read_weights(table[settings.weight], table.separator, marks.stated, marks.usual)
    cluster = read_clusters(clusters) if clusters else None
    everyone = Population(
        features,
        label,
        group,
        classes,
        attributes,
        bags.of_row if bags else None,
        bag_label,
        table.rows,
        weight,
        None if cluster is None else joined(cluster, bags.of_row if bags else None),
    )
    if not kept.any():
        raise InputError(f"{table.source}: data.groups: no row is in a group of every column")
    people = everyone if kept.all() else everyone.where(kept)
    notices = [*table.notices, *feature_notices, *_row_notices(everyone, kept, table.rows)]
    split_of, split_notices = assign_splits(
        table, settings, bags, cluster, everyone.unit, kept, marks
    )
    data = people.as_dataset(split_of, settings)
    name, notices = Path(settings.path).name, [*notices, *split_notices, *data.notices]
    fault, cautions = key_fault(keys, kept, people.unit, split_of, settings)
    if not fault and settings.cluster != NO_CLUSTER and (fault := copies_fault(people, split_of)):
        cautions.append(Caution(fault))
    return replace(
        data,
        split_fault=fault and f"{name}: {fault}",
        preprocessing={**data.preprocessing, "written": asdict(written)},
        notices=titled(name, [summary(data, settings.kind), *notices, *cautions]),
    )


def _labels(
    table: Table, settings: TableSettings, bags: NamedBags | None, kept: Array
) -> tuple[Array, Array | None, Classes]:
    """Each row's own label and its bag's, and the classes."""
    columns = [table[name] for name in (settings.bag_label, settings.label) if name]
    if not (settings.positive or settings.negative) and has_many_classes(columns[0]):
        label, classes = read_many_classes(columns[0], in_bags=settings.kind == "bags")
        labels = [label]
    else:
        labels, classes = read_labels(
            columns,
            settings.positive,
            settings.negative,
            DecimalMarks(table.separator, settings.decimal),
        )
    if bags and settings.bag_label:
        own = labels[1] if settings.label else np.full(len(table.rows), UNKNOWN)
        return own, bags.agreed(columns[0], labels[0], "label"), classes
    in_bags = "so its bag's is unknown; fill it in, give data.bag and data.bag_label"
    remedy = in_bags if settings.kind == "bags" else "so fill it in"
    leaving = 'or leave such rows out by listing "?" in data.ignore'
    columns[0].refuse((labels[0] == UNKNOWN) & kept, f"gives no label, {remedy}, {leaving}")
    return labels[0], None, classes


def _row_notices(people: Population, kept: Array, rows: Array) -> Iterator[str]:
    if not kept.all():
        yield f"left out {np.sum(~kept):,} of {len(kept):,} rows, outside data.groups"
    if people.bag is None or people.bag_label is None:
        return
    if (cut := np.intersect1d(people.bag[~kept & (people.bag_label > 0)], people.bag[kept])).size:
        yield (
            f"{len(cut):,} positive bags lost members to data.groups and stay positive, though the "
            "positive member may be gone; to avoid that, merge the other values into a group"
        )
    if (at_odds := rows[people.label > people.bag_label]).size:
        yield (
            f"{len(at_odds):,} positive rows lie in negative bags (the first is row {at_odds[0]}), "
            "though the methods take a bag to be positive when any member is"
        )
