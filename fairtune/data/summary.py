"""How a table was understood, in one line, so that a misreading shows before any training."""

import numpy as np

from fairtune.data.dataset import Dataset
from fairtune.data.table.column import listed

_COLUMNS_LISTED = 40


def summary(data: Dataset) -> str:
    splits = data.splits.values()
    sizes = np.concatenate([np.bincount(split.bags()[0]) for split in splits])
    positive = np.concatenate([split.bags()[1] for split in splits]).mean()
    parts = [
        f"{sizes.sum():,} rows in {len(sizes):,} bags of {sizes.min():,} to {sizes.max():,}",
        f"{positive:.0%} of bags are positive ({data.vocabulary.classes[1]!r})",
    ]
    for attribute, names in data.vocabulary.attributes.items():
        counts = sum(np.bincount(split.group[attribute], minlength=len(names)) for split in splits)
        groups = (f"{name} {count:,}" for name, count in zip(names, np.array(counts), strict=True))
        parts.append(f"{attribute}: {', '.join(groups)}")
    for kind, key in (("numbers", "means"), ("categories", "categories")):
        if data.preprocessing[key]:
            parts.append(f"{kind}: {listed(data.preprocessing[key], _COLUMNS_LISTED)}")
    return "; ".join(parts)
