"""Which metrics a data set leaves undefined, and why. No model can change that."""

from collections.abc import Sequence

import numpy as np

from fairtune.counts import Array
from fairtune.data.dataset import Dataset
from fairtune.data.settings import DataSettings
from fairtune.errors import quoted
from fairtune.metrics import Metric, Metrics, measure, shift_metrics
from fairtune.metrics.record import Need
from fairtune.plugins.code import Code
from fairtune.scores import Scores

NEED_WORDS: dict[Need, str] = {
    "bags": "bags",
    "images": "images",
    "recoloured images": "recoloured copies of its images",
}


def unmet_need(metric: Metric, data: DataSettings) -> Need | None:
    """What the metric needs and the data's settings rule out. A trainer's own data may have all."""
    is_met: dict[Need, bool] = {
        "bags": data.kind in (None, "bags"),
        "images": data.kind in (None, "images"),
        "recoloured images": data.kind in (None, "images"),
        "labels": data.has_instance_labels,
    }
    return next((need for need, met in is_met.items() if need in metric.needs and not met), None)


def data_metrics(data: Dataset, split: str) -> Metrics:
    """A constant predictor's figures: which are there, and which are null, holds for any model."""
    truth = data.truth(split)
    score = np.broadcast_to(np.float32(0), (len(truth), len(data.vocabulary.classes)))
    scores = Scores(truth, np.zeros_like(truth.label), score)
    metrics = measure(scores, data.train_counts())
    is_images = len(data[split].x.shape) > 2
    return metrics | (shift_metrics(scores.counts, data.train_counts()) if is_images else {})


def try_metrics(data: Dataset, plugins: Sequence[Code]) -> Metrics:
    """Measure random scores on val by a user's metrics. Raises `InputError` if one fails."""
    truth, classes = data.truth("val"), len(data.vocabulary.classes)
    chances = np.random.default_rng(0).dirichlet(np.ones(classes), len(truth))
    return measure(truth.scored(chances), data.train_counts(), plugins)


def undefined_metrics(data: Dataset, split: str) -> tuple[list[str], str]:
    """The built-in metrics that will be null on this split, and the reason."""
    undefined = [name for name, value in data_metrics(data, split).items() if value is None]
    cells = data.vocabulary.cell_counts(data[split].y, data[split].group)
    return undefined, _reason(data, split, cells) if undefined else ""


def _reason(data: Dataset, split: str, cells: Array) -> str:
    attributes = data.vocabulary.attributes
    tables = {
        attribute: np.moveaxis(cells, axis, 0).reshape(len(groups), -1, cells.shape[-1]).sum(axis=1)
        for axis, (attribute, groups) in enumerate(attributes.items())
    }
    for attribute, table in tables.items():
        for group in np.flatnonzero(table.sum(axis=1) == 0):
            return f"no {split} instance has {attribute} {quoted(attributes[attribute][group])}"
    if not cells[..., :-1].any():
        return f"no {split} instance has a label of its own"
    for attribute, table in tables.items():
        for group, label in np.argwhere(table[:, :-1] == 0):
            return (
                f"no {split} instance with {attribute} {quoted(attributes[attribute][group])} "
                f"has the label {quoted(data.vocabulary.classes[label])}"
            )
    if len(attributes) > 1 and not cells[..., :-1].all():
        return f"no {split} instance has some combinations of label, {' and '.join(attributes)}"
    return "train's labels show no bias to go against"
