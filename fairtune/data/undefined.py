"""Which metrics a data set leaves undefined, and why. No model can change that."""

import numpy as np

from fairtune.counts import Array
from fairtune.data.dataset import Dataset
from fairtune.errors import quoted
from fairtune.metrics import Metrics, compute_metrics, shift_metrics


def data_metrics(data: Dataset, split: str) -> Metrics:
    """Those of a constant predictor: which are named, and which are null, holds for any model."""
    counts = data.tally(split)(np.zeros_like(data[split].y))
    metrics = compute_metrics(counts, data.train_make_up())
    return metrics | (shift_metrics(counts, data.train_make_up()) if counts.bags is None else {})


def undefined_metrics(data: Dataset, split: str) -> tuple[list[str], str]:
    """The metrics that will be null on this split, and the reason."""
    undefined = [name for name, value in data_metrics(data, split).items() if value is None]
    cells = data.vocabulary.make_up(data[split].y, data[split].group)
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
