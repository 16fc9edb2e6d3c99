"""How a table was understood, in one line, so that a misreading shows before any training."""

import numpy as np

from fairtune.core.counts import Array
from fairtune.data.dataset import Dataset
from fairtune.data.settings import DataKind
from fairtune.data.table.column import COLUMNS_LISTED, listed


def summary(data: Dataset, kind: DataKind) -> str:
    """The data's rows or bags, labels, groups and features, in words."""
    splits = data.splits.values()
    size, unit = f"{sum(len(split.y) for split in splits):,} rows", "rows"
    labels = [split.y for split in splits]
    if kind == "bags":
        sizes = np.concatenate([np.bincount(split.bags()[0]) for split in splits])
        size, unit = f"{size} in {len(sizes):,} bags of {sizes.min():,} to {sizes.max():,}", "bags"
        labels = [split.bags()[1] for split in splits]
    parts = [size, _shares(np.concatenate(labels), data.vocabulary.classes, unit)]
    for attribute, names in data.vocabulary.attributes.items():
        counts = sum(np.bincount(split.group[attribute], minlength=len(names)) for split in splits)
        groups = (f"{name} {count:,}" for name, count in zip(names, np.array(counts), strict=True))
        parts.append(f"{attribute}: {', '.join(groups)}")
    for title, key in (("numbers", "means"), ("categories", "categories")):
        if data.preprocessing[key]:
            parts.append(f"{title}: {listed(data.preprocessing[key], COLUMNS_LISTED)}")
    return "; ".join(parts)


def _shares(label: Array, classes: tuple[str, ...], unit: str) -> str:
    if len(classes) == 2:
        return f"{label.mean():.0%} of {unit} are positive ({classes[1]!r})"
    counts = np.bincount(label, minlength=len(classes))
    each = (f"{name!r} {count:,}" for name, count in zip(classes, counts, strict=True))
    return f"{len(classes)} classes: {', '.join(each)}"
