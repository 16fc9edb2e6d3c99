"""From people with features, labels and groups to four splits in bags."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from fairtune.counts import Array, Vocabulary
from fairtune.data.bags import cut_into_bags, label_bags, similarity_clusters
from fairtune.data.dataset import SPLITS, Dataset, Split, draw_splits
from fairtune.data.encoding import Encoding
from fairtune.data.settings import BagSettings
from fairtune.errors import InputError


@dataclass(frozen=True)
class Population:
    """Every array has one entry a row."""

    features: pd.DataFrame
    label: Array
    group: Mapping[str, Array]
    vocabulary: Vocabulary
    bag: Array | None = None
    """Numbered from 0. Without it, bags are built."""
    bag_label: Array | None = None
    """Without it, a bag is positive when any of its rows is."""

    def where(self, kept: Array) -> "Population":
        return replace(
            self,
            features=self.features[kept],
            label=self.label[kept],
            group={attribute: codes[kept] for attribute, codes in self.group.items()},
            bag=None if self.bag is None else pd.factorize(self.bag[kept])[0],
            bag_label=None if self.bag_label is None else self.bag_label[kept],
        )

    def draw_splits(self, fractions: Sequence[float], seed: int) -> Array:
        """Each row's index into `SPLITS`. Whole bags are drawn, so none straddles two."""
        unit = np.arange(len(self.label)) if self.bag is None else self.bag
        return draw_splits(unit, fractions, seed)

    def as_dataset(self, split_of: Array, settings: BagSettings) -> Dataset:
        rows = {name: np.flatnonzero(split_of == index) for index, name in enumerate(SPLITS)}
        for name, own in rows.items():
            if not len(own):
                raise InputError(
                    f"{settings.title}: the {name} split is empty; "
                    "add rows or bags, or change data.split"
                )
        encoding = Encoding.fit(self.features.iloc[rows["train"]])
        splits = {name: self._encoded(own, encoding) for name, own in rows.items()}
        if self.bag is None:
            bags = _built_bags(splits, encoding, settings)
        else:
            bags = {name: pd.factorize(self.bag[own])[0] for name, own in rows.items()}
        known = self.label if self.bag_label is None else self.bag_label
        for name, bag in bags.items():
            bag_label = label_bags(bag, known[rows[name]])
            splits[name] = replace(splits[name], bag=bag, bag_label=bag_label)
        self._check_both_labels(splits["train"].bags()[1], settings)
        return Dataset(
            splits, self.vocabulary, settings.seed, asdict(encoding), encoding.one_hot_width
        )

    def _encoded(self, rows: Array, encoding: Encoding) -> Split:
        table = self.features.iloc[rows]
        group = {attribute: codes[rows] for attribute, codes in self.group.items()}
        return Split(
            encoding.numbers(table), self.label[rows], group, codes=encoding.codes(table), rows=rows
        )

    def _check_both_labels(self, bag_label: Array, settings: BagSettings) -> None:
        if bag_label.min() == bag_label.max():
            kind = "positive" if bag_label[0] else "negative"
            smaller = "; try a smaller data.bag_size" if bag_label[0] and self.bag is None else ""
            raise InputError(
                f"{settings.title}: train has only {kind} bags ({len(bag_label):,}), "
                f"so there is nothing to learn from{smaller}"
            )


def _built_bags(
    splits: Mapping[str, Split], encoding: Encoding, settings: BagSettings
) -> dict[str, Array]:
    size, seed = settings.bag_size, settings.seed
    if settings.bags == "similar":
        clusters = similarity_clusters(splits, encoding.one_hot_width, size, seed)
    else:
        clusters = {name: np.zeros(len(split.y), np.int64) for name, split in splits.items()}
    # A stream of its own, apart from the one that drew the splits.
    [rng] = np.random.default_rng(seed).spawn(1)
    return {name: cut_into_bags(cluster, size, rng) for name, cluster in clusters.items()}
