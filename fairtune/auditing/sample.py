"""The rows that an audit judges: their groups, labels and clusters, and a model's predictions."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairtune.auditing import outcomes
from fairtune.auditing.exported import Exported, Output
from fairtune.auditing.settings import AuditSettings
from fairtune.auditing.source import read_source
from fairtune.core.counts import UNKNOWN, Array
from fairtune.core.errors import Caution, InputError, quoted
from fairtune.core.scores import Scores, Truth
from fairtune.data.classes import Classes
from fairtune.data.criteria import judged_vocabulary
from fairtune.data.dataset import Split
from fairtune.data.table.checks.keys import repeated_keys
from fairtune.data.table.columns.groups import NO_GROUP, read_groups
from fairtune.data.table.columns.labels import without_ignored
from fairtune.data.table.columns.sampling import read_clusters, read_weights
from fairtune.data.table.columns.table import Table, with_missing
from fairtune.findings.data import listed

_MAY_BE_ABSENT = {
    "label": "so the metrics that need labels are null; --label names another",
    "weight": "so all rows weigh the same, unlike then; data.weight names another",
    "cluster": "",
}
"""The model's own columns that a table may lack, and what follows."""
_STATE_CLUSTERS = (
    "name the column of each person or household with --cluster, or state that the rows are "
    "independent with --cluster none"
)


@dataclass(frozen=True)
class Sample:
    """A table as it is judged."""

    scores: Scores
    table: Table
    settings: AuditSettings
    spellings: tuple[str, ...]
    """The classes, as the table writes them."""
    threshold: float | None
    features: pd.DataFrame | None
    """The columns as an exported model read them."""
    notices: tuple[str, ...]
    unknown_clusters: str = ""
    """Why rows may be alike in a way that nothing allows for."""
    suspected_clusters: tuple[Array, ...] = ()
    """Each row's cluster, by each key that repeats."""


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
    needed = [(f"data.{role}", name) for role, name in settings.roles() if role not in optional]
    needed += [("the model's input", name) for name in model.inputs] if model else []
    table = read_source(source, settings, needed, optional.values())
    absent = {role: name for role, name in optional.items() if name not in table}
    settings = settings.model_copy(update=dict.fromkeys(absent))
    table = with_missing(table, settings.missing_words())
    if settings.label and table[settings.label].values:
        table = without_ignored(table, [settings.label], settings)
        table, settings = outcomes.with_ranges_named(table, settings)
    notices = [*table.notices, *_absence_notices(absent)]

    attributes, group = read_groups(table, settings)
    kept = np.all([codes != NO_GROUP for codes in group.values()], axis=0)
    if not kept.any():
        raise InputError(f"{table.source}: data.groups: no row is in a group of every column")
    if not kept.all():
        notices.append(f"left out {np.sum(~kept):,} of {len(kept):,} rows, outside data.groups")
        table, group = table.where(kept), {name: codes[kept] for name, codes in group.items()}

    labels = table[settings.label] if settings.label and table[settings.label].values else None
    predictions = table[settings.prediction] if settings.prediction else None
    classes = (
        model.classes(settings) if model else outcomes.classes_in(labels, predictions, settings)
    )
    label = outcomes.read_classes(labels, classes) if labels else np.full(kept.sum(), UNKNOWN)
    if model:
        root = source.parent if isinstance(source, Path) else Path()
        output = model.predict(table, root, settings.decimal)
    elif predictions:
        output = Output(outcomes.read_predictions(predictions, classes))
    else:
        output, threshold = _by_threshold(table, settings, classes, threshold)

    rows = Split(label, label, group)
    truth = Truth(
        judged_vocabulary(classes, attributes, {"train": rows, "val": rows}, settings),
        label,
        group,
        cluster=read_clusters(table[name]) if (name := settings.cluster_column) else None,
        weight=_weights(table, settings),
    )
    sample = Sample(
        Scores(truth, output.predicted.astype(np.int64), output.score),
        table,
        settings,
        classes.spellings,
        threshold,
        output.features,
        (*notices, *output.notices),
    )
    if "cluster" in absent:
        why = f"the model's rows came in clusters by {quoted(absent['cluster'])}, which it lacks"
        return replace(sample, unknown_clusters=f"{why}; {_STATE_CLUSTERS}")
    return sample if settings.cluster else _with_suspected_clusters(sample)


def _absence_notices(absent: dict[str, str]) -> Iterator[str]:
    for role, name in absent.items():
        if follows := _MAY_BE_ABSENT[role]:
            text = f"it lacks the model's {role} column {quoted(name)}, {follows}"
            yield text if role == "label" else Caution(text)


def _by_threshold(
    table: Table, settings: AuditSettings, classes: Classes, stated: float | None
) -> tuple[Output, float]:
    column = table[settings.score or ""]
    if len(classes.names) != 2:
        raise column.error(
            f"one score decides between two classes, and the labels are {listed(classes.spellings)}"
            "; make two of them with data.positive and data.negative, or give --prediction"
        )
    score = outcomes.read_scores(column, table.separator, settings.decimal)
    threshold = outcomes.threshold_for(column, score, stated)
    return Output(score >= threshold, score), threshold


def _weights(table: Table, settings: AuditSettings) -> Array | None:
    if not settings.weight:
        return None
    weight = read_weights(table[settings.weight], table.separator, settings.decimal)
    if not weight.any():
        raise table[settings.weight].error("every row weighs 0")
    return weight if np.ptp(weight) else None


def _with_suspected_clusters(sample: Sample) -> Sample:
    truth = sample.scores.truth
    if not (keys := repeated_keys(sample.table, sample.settings, truth.group, truth.label)):
        return sample
    why = f"column {quoted(keys[0].header)} looks like the id of a person or household, and repeats"
    alone = -1 - np.arange(len(truth))
    clusters = (pd.factorize(np.where(key.codes == UNKNOWN, alone, key.codes))[0] for key in keys)
    return replace(
        sample, unknown_clusters=f"{why}; {_STATE_CLUSTERS}", suspected_clusters=tuple(clusters)
    )
