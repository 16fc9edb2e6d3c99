"""Adult in bags: is income over $50,000, with sex as the protected attribute."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from fairtune.counts import Array, Vocabulary
from fairtune.data.bags import cut_into_bags, label_bags, similarity_clusters
from fairtune.data.dataset import Dataset, Split
from fairtune.data.encoding import Encoding
from fairtune.data.sources import AdultSettings

VOCABULARY = Vocabulary(classes=("<=50K", ">50K"), attributes={"sex": ("Female", "Male")})
# fnlwgt is the census's sampling weight, not a fact about the person.
_NOT_FEATURES = ["income", "sex", "fnlwgt", "file"]


def load(settings: AdultSettings) -> Dataset:
    rng = np.random.default_rng(settings.seed)
    tables = _split(pd.read_parquet(settings.file), rng)
    encoding = Encoding.fit(tables["train"].drop(columns=_NOT_FEATURES))
    features = {name: encoding.apply(table) for name, table in tables.items()}
    if settings.bags == "similar":
        clusters = similarity_clusters(features, settings.bag_size, settings.seed)
    else:
        clusters = {name: np.zeros(len(table), np.int64) for name, table in tables.items()}

    splits = {}
    for name, table in tables.items():
        label = _codes(table, "income", VOCABULARY.classes)
        bag = cut_into_bags(clusters[name], settings.bag_size, rng)
        group = {"sex": _codes(table, "sex", VOCABULARY.attributes["sex"])}
        splits[name] = Split(features[name], label, group, bag, label_bags(bag, label))
    return Dataset(splits, VOCABULARY, settings.seed, asdict(encoding))


def _split(table: pd.DataFrame, rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    in_test_file = table["file"] == "adult.test"
    rows = rng.permutation(np.flatnonzero(~in_test_file))
    train, val, audit = np.split(rows, [len(rows) * 3 // 5, len(rows) * 4 // 5])
    return {
        "train": table.iloc[train],
        "val": table.iloc[val],
        "audit": table.iloc[audit],
        "test": table[in_test_file],
    }


def _codes(table: pd.DataFrame, column: str, names: tuple[str, ...]) -> Array:
    return table[column].map({name: code for code, name in enumerate(names)}).to_numpy(np.int64)
