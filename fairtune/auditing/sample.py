"""The rows that an audit judges, read and checked as a sweep's are, with a model's predictions."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from fairtune import findings
from fairtune.auditing.exported import Exported, Output
from fairtune.auditing.predictions import (
    classes_in,
    read_classes,
    read_predictions,
    read_scores,
    with_ranges_named,
)
from fairtune.auditing.settings import AuditSettings
from fairtune.core.counts import UNKNOWN, Array
from fairtune.core.errors import InputError
from fairtune.core.scores import Scores, Truth
from fairtune.data.classes import Classes
from fairtune.data.criteria import judged_vocabulary
from fairtune.data.dataset import SPLITS, Split
from fairtune.data.table.checks.copies import Columns, check_independence
from fairtune.data.table.checks.headers import names_an_id
from fairtune.data.table.checks.keys import repeated_keys
from fairtune.data.table.columns.groups import read_groups
from fairtune.data.table.columns.labels import cleaned
from fairtune.data.table.columns.sampling import read_clusters, read_weights
from fairtune.data.table.columns.table import RawTable
from fairtune.data.table.encode.features import as_categories, holds_dates
from fairtune.data.table.names import column_key
from fairtune.data.table.read.header import GivenNames
from fairtune.data.table.read.reader import read_table
from fairtune.data.values import NO_CLUSTER
from fairtune.findings import Finding

_MAY_BE_ABSENT = {
    "label": findings.audit.model_label_absent,
    "weight": findings.audit.model_weight_absent,
    "cluster": findings.audit.model_cluster_absent,
}
"""The model's own columns that a table may lack, each with the finding that it does."""
_ID_SHARE = 0.95
"""An id with so many different values a row may number the rows, copies and all."""


@dataclass(frozen=True)
class Sample:
    """A table as it is judged."""

    scores: Scores
    table: RawTable
    settings: AuditSettings
    classes: Classes
    threshold: float | None
    features: pd.DataFrame | None
    """The columns as an exported model read them."""
    findings: tuple[Finding, ...]
    fault: Finding | None
    """The one among the findings, if any, that rows aren't known to be independent."""
    suspected_clusters: tuple[Array, ...] = ()
    """With a fault, each row's cluster: by each key that repeats, or by which rows are equal."""


def read_sample(
    source: Path | pd.DataFrame,
    settings: AuditSettings,
    threshold: float | None,
    model: Exported | None,
    inherited: Collection[str],
) -> Sample:
    """Read the table. The `inherited` keys are the model's. Raises `InputError` for bad input."""
    optional = {
        role: name for role, name in settings.roles() if role in _MAY_BE_ABSENT.keys() & inherited
    }
    table = _read(source, settings, model, optional.values())
    absent = {role: _MAY_BE_ABSENT[role](n) for role, n in optional.items() if n not in table}
    settings = settings.model_copy(update=dict.fromkeys(absent))
    table = cleaned(
        table, settings if settings.label else settings.model_copy(update={"ignore": ()})
    )
    if settings.label and table[settings.label].values:
        table, settings = with_ranges_named(table, settings)
    attributes, group, kept, outside = read_groups(table, settings)
    table, group = table.where(kept), {name: codes[kept] for name, codes in group.items()}

    labels = table[settings.label] if settings.label and table[settings.label].values else None
    predictions = table[settings.prediction] if settings.prediction else None
    classes = model.classes(settings) if model else classes_in(labels, predictions, settings)
    label = read_classes(labels, classes) if labels else np.full(kept.sum(), UNKNOWN)
    if model:
        root = source.parent if isinstance(source, Path) else Path()
        output = model.predict(table, root, settings.decimal)
    elif predictions:
        output = Output(read_predictions(predictions, classes))
    else:
        score, threshold = read_scores(table, settings, classes, threshold)
        output = Output(score >= threshold, score)

    rows = Split(label, label, group)
    truth = Truth(
        judged_vocabulary(classes, attributes, {"train": rows, "val": rows}, settings),
        label,
        group,
        cluster=read_clusters(table[name]) if (name := settings.cluster_column) else None,
        weight=_weights(table, settings),
    )
    found = [*table.findings, *absent.values(), *outside, *output.findings]
    found += _unlabelled(label) if settings.label else []
    if model and model.has_seen(source, output):
        found.append(findings.audit.audited_on_training_file())
    elif model and not model.knows_its_rows:
        found.append(findings.audit.training_rows_unknown())
    sample = Sample(
        Scores(truth, output.predicted.astype(np.int64), output.score),
        table,
        settings,
        classes,
        threshold,
        output.features,
        tuple(found),
        absent.get("cluster"),
    )
    return sample if sample.fault or settings.cluster == NO_CLUSTER else _checked(sample)


def _read(
    source: Path | pd.DataFrame,
    settings: AuditSettings,
    model: Exported | None,
    optional: Collection[str],
) -> RawTable:
    """Read the columns that have a use. The others are kept unchecked, to show who repeats."""
    if isinstance(source, Path) and not source.is_file():
        raise InputError(f"{source}: no such file")
    needed = [(f"data.{role}", name) for role, name in settings.roles() if name not in optional]
    needed += [("the model's input", name) for name in model.inputs] if model else []
    used = set(map(column_key, [*(name for _, name in needed), *optional]))
    return read_table(
        source,
        needed,
        is_read=used.__contains__,
        keeps_unread=settings.cluster != NO_CLUSTER,
        sheet=settings.sheet,
        encoding=settings.encoding,
        columns=GivenNames(settings.columns, [name for name in optional if name == settings.label]),
    )


def _weights(table: RawTable, settings: AuditSettings) -> Array | None:
    if not settings.weight:
        return None
    weight = read_weights(table[settings.weight], table.separator, settings.decimal)
    if not weight.any():
        raise table[settings.weight].error("every row weighs 0")
    return weight if np.ptp(weight) else None


def _unlabelled(label: Array) -> Iterator[Finding]:
    if (rows := int(np.sum(label == UNKNOWN))) == len(label):
        yield findings.audit.no_row_labelled()
    elif rows:
        yield findings.data.rows_without_labels(rows, len(label))


def _checked(sample: Sample) -> Sample:
    """The sample after a sweep's checks for repeats, with every row taken as an audit row."""
    truth, columns = sample.scores.truth, cache(lambda: _compared_columns(sample))
    rows = np.arange(len(truth))
    keys = repeated_keys(sample.table, sample.settings, truth.group, truth.label)
    checked = check_independence(
        keys,
        columns,
        kept=np.ones(len(rows), bool),
        unit=rows if truth.cluster is None else truth.cluster,
        split_of=np.full(len(rows), SPLITS.index("audit")),
        settings=sample.settings,
    )
    fault, found = checked.fault, checked.findings
    if checked.cluster is not None:
        truth = replace(truth, cluster=checked.cluster)
        sample = replace(sample, scores=Scores(truth, sample.scores.predicted, sample.scores.score))
    suspects: list[Array] = []
    if fault and fault.code == "duplicate-rows":
        suspects = [_equal_rows(columns())]
    elif fault:
        suspects = [pd.factorize(np.where(k.codes == UNKNOWN, -1 - rows, k.codes))[0] for k in keys]
    return replace(
        sample, findings=(*sample.findings, *found), fault=fault, suspected_clusters=tuple(suspects)
    )


def _compared_columns(sample: Sample) -> Columns:
    """The columns that a row's copy would agree in: all but ids, dates and those of `drop`."""
    table, settings, truth = sample.table, sample.settings, sample.scores.truth
    name = settings.score or settings.prediction
    if name and len(table[name].texts) == len(truth):
        return []  # No two scores are equal, so no two rows are.
    apart = set(map(column_key, [*(each for _, each in settings.roles()), *settings.drop]))
    others = [
        as_categories(column).codes
        for key, column in (table.unread | table.columns).items()
        if key not in apart
        and len(column.texts) < len(truth) * (_ID_SHARE if names_an_id(column.header) else 1)
        and not holds_dates(column)
    ]
    columns = list(map(pd.Series, (*others, truth.label, *truth.group.values())))
    with_output = [*columns, pd.Series(table[name].codes)] if name else columns
    # A prediction that follows from the other columns would make equal strangers look like copies.
    is_news = name and _equal_rows(with_output).max() > _equal_rows(columns).max()
    return with_output if is_news else columns


def _equal_rows(columns: Columns) -> Array:
    """For each row a number from 0, which equal rows share."""
    hashes = pd.util.hash_pandas_object(pd.concat(columns, axis=1), index=False)
    return np.asarray(pd.factorize(hashes)[0])
