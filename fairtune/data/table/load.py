"""A user's table as four splits."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from fairtune.core.counts import UNKNOWN, Array
from fairtune.core.spelling import spelled
from fairtune.data.classes import Classes
from fairtune.data.dataset import Dataset
from fairtune.data.population import Population
from fairtune.data.summary import summary
from fairtune.data.table.bags import NamedBags
from fairtune.data.table.clusters import joined, read_clusters
from fairtune.data.table.copies import copies_fault
from fairtune.data.table.features import read_features
from fairtune.data.table.groups import read_groups, rows_in_groups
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
from fairtune.findings import Finding
from fairtune.findings.data import bags_lost_members, positives_in_negative_bags


def load(settings: TableSettings) -> Dataset:
    table = read_rows(settings)
    attributes, group = read_groups(table, settings)
    kept, outside = rows_in_groups(table, group)
    bags = NamedBags(table[settings.bag]) if settings.bag else None
    clusters = table[settings.cluster_column] if settings.cluster_column else None
    label, bag_label, classes = _labels(table, settings, bags, kept)
    keys = repeated_keys(table, settings, group, label)
    person_ids = {each.name for each in keys if each.is_no_feature}
    features, written, feature_findings = read_features(table, settings, person_ids)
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
    people = everyone if kept.all() else everyone.where(kept)
    split_of, split_findings = assign_splits(
        table, settings, bags, cluster, everyone.unit, kept, marks
    )
    data = people.as_dataset(split_of, settings)
    fault, repeats = key_fault(keys, kept, people.unit, split_of, settings)
    if not fault and settings.cluster != NO_CLUSTER and (fault := copies_fault(people, split_of)):
        repeats.append(fault)
    findings = [
        summary(data, settings.kind),
        *(*table.findings, *feature_findings, *outside, *_bag_findings(everyone, kept, table.rows)),
        *(*split_findings, *data.findings, *repeats),
    ]
    name = Path(settings.path).name
    return replace(
        data,
        split_fault=fault and fault.about(name),
        preprocessing={**data.preprocessing, "written": asdict(written)},
        findings=tuple(each.about(name) for each in findings),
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
    in_bags = (
        f"so its bag's is unknown; fill it in, give {spelled('data.bag')} and "
        f"{spelled('data.bag_label')}"
    )
    remedy = in_bags if settings.kind == "bags" else "so fill it in"
    leaving = f'or leave such rows out by listing "?" in {spelled("data.ignore")}'
    columns[0].refuse((labels[0] == UNKNOWN) & kept, f"gives no label, {remedy}, {leaving}")
    return labels[0], None, classes


def _bag_findings(people: Population, kept: Array, rows: Array) -> Iterator[Finding]:
    if people.bag is None or people.bag_label is None:
        return
    if (cut := np.intersect1d(people.bag[~kept & (people.bag_label > 0)], people.bag[kept])).size:
        yield bags_lost_members(len(cut))
    if (at_odds := rows[people.label > people.bag_label]).size:
        yield positives_in_negative_bags(len(at_odds), at_odds[0])
