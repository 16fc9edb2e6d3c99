"""ACSIncome in bags, from folktables' exports or the Census Bureau's person files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairtune.core.counts import Array, Vocabulary
from fairtune.core.errors import InputError, SettingError
from fairtune.core.spelling import spelled
from fairtune.data.acs.columns import (
    CATEGORIES,
    HOUSEHOLD,
    INCOME,
    NUMBERS,
    RACE,
    STATE,
    WEIGHT,
    read_person_file,
)
from fairtune.data.acs.settings import AcsIncomeSettings
from fairtune.data.acs.states import FIPS, state_of
from fairtune.data.classes import Classes
from fairtune.data.dataset import Dataset
from fairtune.data.population import Population
from fairtune.data.summary import summary
from fairtune.data.table.columns.cells import YES
from fairtune.data.table.columns.numbers import Numbers
from fairtune.data.table.columns.sampling import NamedBags, read_clusters, read_weights
from fairtune.data.table.columns.table import RawTable
from fairtune.data.values import NO_CLUSTER
from fairtune.findings.data import listed

VOCABULARY = Vocabulary(classes=("<=50K", ">50K"), attributes={"race": ("White", "Black")})

_WHITE, _BLACK = "1", "2"
_HIGH_INCOME = 50_000
_WORKING_ADULT = {"AGEP": 16, INCOME: 100, "WKHP": 0, WEIGHT: 0}
"""ACSIncome keeps the people who are above each of these."""


def load(settings: AcsIncomeSettings) -> Dataset:
    files = settings.files()
    parts = [_read(path, settings) for path in files]
    _check_states(parts, settings)
    _check_no_copies(parts, files)
    table = pd.concat(parts, keys=range(len(parts)), names=["file", None])
    household = table.groupby(["file", HOUSEHOLD], sort=False).ngroup().to_numpy()
    is_shared = settings.cluster != NO_CLUSTER and household.max() + 1 < len(household)
    people = Population(
        features=pd.DataFrame(
            {name: table[name].to_numpy() for name in NUMBERS}
            | {name: _categories(table[name].to_numpy()) for name in CATEGORIES}
        ),
        label=table[INCOME].to_numpy(np.int64),
        group={"race": table[RACE].to_numpy(np.int64)},
        classes=Classes.named(VOCABULARY.classes),
        attributes=VOCABULARY.attributes,
        bag=household if settings.has_real_bags else None,
        cluster=household if is_shared else None,
        weight=table[WEIGHT].to_numpy() if settings.weight else None,
    )
    split_of = people.draw_splits(list(map(float, settings.split)), settings.seed)
    data = people.as_dataset(split_of, settings)
    source = f"{settings.name}, from {listed(path.name for path in files)}"
    return replace(data, findings=(summary(data, settings.kind).about(source), *data.findings))


def _read(path: Path, settings: AcsIncomeSettings) -> pd.DataFrame:
    with_households = settings.has_real_bags or bool(settings.cluster_column)
    table = read_person_file(path, with_households, with_weights=bool(settings.weight))
    in_dollars = not table[INCOME].is_yes_or_no
    table[RACE].refuse(
        ~table[RACE].holds(map(str, range(1, 10))), "isn't a race code: 1 is White, 2 is Black"
    )
    kept = table[RACE].holds([_WHITE, _BLACK])
    if in_dollars:
        for name, bound in _WORKING_ADULT.items():
            kept &= _numbers(table, name) > bound if name in table else True
    else:
        table[INCOME].refuse(table[INCOME].is_missing, "gives no label")

    people = pd.DataFrame({name: _numbers(table, name) for name in (*NUMBERS, *CATEGORIES)})
    people[RACE] = table[RACE].holds([_BLACK])
    people[INCOME] = (
        _numbers(table, INCOME) > _HIGH_INCOME if in_dollars else table[INCOME].holds(YES)
    )
    people[STATE] = _numbers(table, STATE) if STATE in table else FIPS.get(state_of(path) or "", 0)
    people[HOUSEHOLD] = np.arange(len(people))
    if settings.has_real_bags:
        people[HOUSEHOLD] = NamedBags(table[HOUSEHOLD]).of_row
    elif HOUSEHOLD in table and settings.cluster != NO_CLUSTER:
        people[HOUSEHOLD] = read_clusters(table[HOUSEHOLD])
    if settings.weight:
        people[WEIGHT] = read_weights(table[WEIGHT], table.separator)
    if settings.states:
        if not people[STATE].any():
            raise InputError(
                f"{path}: neither its name nor an {STATE} column tells its state; "
                f"name it like ga.csv, or give {spelled('data.states', 'all')}"
            )
        kept &= people[STATE].isin([FIPS[state] for state in settings.states]).to_numpy()
    return people[kept]


def _check_states(parts: list[pd.DataFrame], settings: AcsIncomeSettings) -> None:
    held = [number for part in parts for number in part[STATE].unique()]
    for state, number in FIPS.items():
        if held.count(number) > 1:
            raise InputError(f"{settings.path}: two files hold {state}; keep one")
        if state in settings.states and number not in held:
            raise SettingError("data.states", f"no row of {settings.path} is from {state}")
    if not held:
        raise InputError(f"{settings.path}: holds no White or Black working adult")


def _check_no_copies(parts: list[pd.DataFrame], files: list[Path]) -> None:
    first_with: dict[int, Path] = {}
    for part, path in zip(parts, files, strict=True):
        rows = pd.util.hash_pandas_object(part[[*NUMBERS, *CATEGORIES]], index=False)
        if len(part) and (other := first_with.setdefault(int(rows.sum()), path)) != path:
            raise InputError(f"{path}: holds the same people as {other.name}; keep one")


def _numbers(table: RawTable, name: str) -> Array:
    return Numbers(table[name]).by_row()


def _categories(codes: Array) -> "pd.Categorical[str]":
    places, values = pd.factorize(codes, use_na_sentinel=False)
    names = ["" if np.isnan(value) else f"{value:.15g}" for value in values]
    return pd.Categorical.from_codes(places, pd.Index(names))
