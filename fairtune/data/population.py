"""From people with features, labels and groups to four splits, in bags if need be."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from fairtune.core.counts import UNKNOWN, Array
from fairtune.core.errors import InputError, SettingError
from fairtune.core.spelling import spelled
from fairtune.data.bags import cut_into_bags, label_bags, similarity_clusters
from fairtune.data.classes import Classes
from fairtune.data.criteria import judged_vocabulary, left_out_groups
from fairtune.data.dataset import SPLITS, Dataset, Split, draw_splits
from fairtune.data.encoding import Encoding
from fairtune.data.settings import TabularSettings
from fairtune.data.values import NO_CLUSTER


@dataclass(frozen=True)
class Population:
    """A table before it is split. Every array has one entry a row."""

    features: pd.DataFrame
    label: Array
    group: Mapping[str, Array]
    classes: Classes
    attributes: Mapping[str, tuple[str, ...]]
    bag: Array | None = None
    """Numbered from 0. Without it, bags are built if the settings ask for them."""
    bag_label: Array | None = None
    """Without it, a bag is positive when any of its rows is."""
    lines: Array | None = None
    """Each row's number in a user's file."""
    weight: Array | None = None
    cluster: Array | None = None
    """Numbered from 0, and holding whole bags. Without it, real bags are the clusters."""

    @property
    def unit(self) -> Array:
        """Each row's cluster, or bag, or own number: what goes into a split as a whole."""
        units = (each for each in (self.cluster, self.bag) if each is not None)
        return next(units, np.arange(len(self.label)))

    def where(self, kept: Array) -> "Population":
        return replace(
            self,
            features=self.features[kept],
            label=self.label[kept],
            group={attribute: codes[kept] for attribute, codes in self.group.items()},
            bag=None if self.bag is None else pd.factorize(self.bag[kept])[0],
            bag_label=None if self.bag_label is None else self.bag_label[kept],
            lines=None if self.lines is None else self.lines[kept],
            weight=None if self.weight is None else self.weight[kept],
            cluster=None if self.cluster is None else pd.factorize(self.cluster[kept])[0],
        )

    def draw_splits(self, fractions: Sequence[float], seed: int) -> Array:
        """Each row's index into `SPLITS`. No cluster or real bag straddles two."""
        return draw_splits(self.unit, fractions, seed)

    def as_dataset(self, split_of: Array, settings: TabularSettings) -> Dataset:
        """Split the rows as `split_of` says, and encode their features.

        A row with no label, of its own or of its bag, is kept from trainers unless it is held out.
        """
        known = self.label if self.bag_label is None else self.bag_label
        split_of = np.where((known == UNKNOWN) & (split_of == 0), UNKNOWN, split_of)
        rows = {name: np.flatnonzero(split_of == index) for index, name in enumerate(SPLITS)}
        for name, own in rows.items():
            if not len(own):
                more = "rows" if self.bag is None else "rows or bags"
                more = more if self.cluster is None else "clusters"
                raise InputError(
                    f"{settings.title}: the {name} split is empty; add {more}, or change "
                    f"{spelled('data.split')}"
                )
            if self.weight is not None and not self.weight[own].any():
                raise SettingError("data.weight", f"every row of {name} weighs 0")
        encoding = Encoding.fit(self.features.iloc[rows["train"]])
        splits = {name: self._encoded(own, encoding) for name, own in rows.items()}
        if self.bag is not None:
            bags = {name: pd.factorize(self.bag[own])[0] for name, own in rows.items()}
        elif settings.builds_bags and len(self.classes.names) == 2 and UNKNOWN not in known:
            bags = _built_bags(splits, encoding, settings)
        else:
            bags = {}
        for name, bag in bags.items():
            bag_label = label_bags(bag, known[rows[name]])
            splits[name] = replace(splits[name], bag=bag, bag_label=bag_label)
        if settings.cluster != NO_CLUSTER and not (self.cluster is None and self.bag is None):
            for name, own in rows.items():
                splits[name] = replace(splits[name], cluster=pd.factorize(self.unit[own])[0])
        self._check_both_labels(splits["train"], settings)
        data = Dataset(
            splits,
            judged_vocabulary(self.classes, self.attributes, splits, settings),
            settings.seed,
            asdict(encoding) | {"spellings": list(self.classes.spellings)},
            encoding.one_hot_width,
        )
        return replace(data, findings=tuple(left_out_groups(data)))

    def _encoded(self, rows: Array, encoding: Encoding) -> Split:
        table = self.features.iloc[rows]
        group = {attribute: codes[rows] for attribute, codes in self.group.items()}
        return Split(
            encoding.numbers(table),
            self.label[rows],
            group,
            codes=encoding.codes(table),
            raw=encoding.raw(table),
            rows=rows,
            lines=None if self.lines is None else self.lines[rows],
            weight=None if self.weight is None or not np.ptp(self.weight) else self.weight[rows],
        )

    def _check_both_labels(self, train: Split, settings: TabularSettings) -> None:
        label, unit = (train.bags()[1], "bags") if settings.kind == "bags" else (train.y, "rows")
        if unit == "rows" and train.weight is not None:
            label, unit = label[train.weight > 0], "rows with any weight"
        if label.min() == label.max():
            names = self.classes.names
            kind = ("negative", "positive")[label[0]] if len(names) == 2 else repr(names[label[0]])
            are_too_large = label[0] and unit == "bags" and self.bag is None
            smaller = f"; try a smaller {spelled('data.bag_size')}" if are_too_large else ""
            raise InputError(
                f"{settings.title}: train has only {kind} {unit} ({len(label):,}), "
                f"so there is nothing to learn from{smaller}"
            )


def _built_bags(
    splits: Mapping[str, Split], encoding: Encoding, settings: TabularSettings
) -> dict[str, Array]:
    size, seed = settings.bag_size, settings.seed
    if settings.bags == "similar":
        clusters = similarity_clusters(splits, encoding.one_hot_width, size, seed)
    else:
        clusters = {name: np.zeros(len(split.y), np.int64) for name, split in splits.items()}
    # A stream of its own, apart from the one that drew the splits.
    [rng] = np.random.default_rng(seed).spawn(1)
    return {name: cut_into_bags(cluster, size, rng) for name, cluster in clusters.items()}
