"""Adult: is income over $50,000, with sex as the protected attribute."""

import numpy as np
import pandas as pd

from fairtune.core.counts import Array, Vocabulary
from fairtune.data.classes import Classes
from fairtune.data.dataset import SPLITS, Dataset
from fairtune.data.population import Population
from fairtune.data.sources import AdultSettings

VOCABULARY = Vocabulary(classes=("<=50K", ">50K"), attributes={"sex": ("Female", "Male")})
# fnlwgt is the census's sampling weight, not a fact about the person.
_NOT_FEATURES = ["income", "sex", "fnlwgt", "file"]


def load(settings: AdultSettings) -> Dataset:
    table = pd.read_parquet(settings.files()[0])
    people = Population(
        features=table.drop(columns=_NOT_FEATURES),
        label=_codes(table, "income", VOCABULARY.classes),
        group={"sex": _codes(table, "sex", VOCABULARY.attributes["sex"])},
        classes=Classes.named(VOCABULARY.classes),
        attributes=VOCABULARY.attributes,
        weight=table[settings.weight].to_numpy(float) if settings.weight else None,
    )
    return people.as_dataset(_splits(table, settings.seed), settings)


def _splits(table: pd.DataFrame, seed: int) -> Array:
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(table["file"] != "adult.test"))
    split_of = np.full(len(table), SPLITS.index("test"))
    for index, own in enumerate(np.split(rows, [len(rows) * 3 // 5, len(rows) * 4 // 5])):
        split_of[own] = index
    return split_of


def _codes(table: pd.DataFrame, column: str, names: tuple[str, ...]) -> Array:
    return table[column].map({name: code for code, name in enumerate(names)}).to_numpy(np.int64)
