"""Columns that show that people repeat, and columns that only look as if they did."""

import numpy as np
import pandas as pd
import pytest

from fairtune.core.errors import InputError
from fairtune.data.sources import BUNDLED
from tests.tables import load_table

PLAIN = {"bag": None, "bag_label": None, "label": "returned"}
PEOPLE, VISITS = 300, 4


def visits(header="patient_nbr", spelt=lambda person: 1000 + 7 * person, each=VISITS):
    """Each person has one sex, one height and one label, which is a coin flip."""
    # With the seed of the splits, both would shuffle alike, and keep each person together.
    rng = np.random.default_rng(1)
    person = rng.permutation(np.arange(PEOPLE).repeat(each))
    return pd.DataFrame(
        {
            header: list(map(spelt, person)),
            "sex": rng.choice(["f", "m"], PEOPLE)[person],
            "height": rng.integers(150, 165, PEOPLE)[person],
            "pulse": rng.normal(70, 9, len(person)).round(),
            "returned": rng.choice(["yes", "no"], PEOPLE)[person],
        }
    )


def fault(data):
    return data.split_fault.code, data.split_fault.facts["column"]


def features(data):
    return {*data.preprocessing["means"], *data.preprocessing["categories"]}


@pytest.mark.parametrize("header", ["patient_nbr", "Customer", "x7"])
@pytest.mark.parametrize(
    "spelt", [lambda n: 1000 + 7 * n, "P-{:04}".format, "{}@example.org".format]
)
def test_a_repeated_key_is_no_feature_and_voids_certificates(tmp_path, header, spelt):
    data = load_table(tmp_path, visits(header, spelt), **PLAIN)
    assert fault(data) == ("repeated-people", header)
    assert data.split_fault in data.findings
    assert data.split_fault.severity == "warns"
    assert features(data) == {"height", "pulse"}


@pytest.mark.parametrize("key", ["drop", "keep", "categorical"])
def test_no_other_key_hides_that_people_repeat(tmp_path, key):
    data = load_table(tmp_path, visits(), **PLAIN, **{key: ["patient_nbr"]})
    assert fault(data) == ("repeated-people", "patient_nbr")


@pytest.mark.parametrize("bags", ["similar", "random"])
def test_a_cluster_lies_in_one_split_however_bags_are_made(tmp_path, bags):
    table = visits()
    data = load_table(tmp_path, table, **PLAIN, cluster="Patient_Nbr", bags=bags, bag_size=2)
    assert (data.split_fault, features(data)) == (None, {"height", "pulse"})
    people = [table["patient_nbr"].to_numpy()[each.lines - 2] for each in data.splits.values()]
    assert sum(len(set(each)) for each in people) == PEOPLE
    for split, own in zip(data.splits.values(), people, strict=True):
        assert np.array_equal(pd.factorize(split.cluster)[0], pd.factorize(own)[0])


def test_another_cluster_does_not_hide_that_people_repeat(tmp_path):
    table = visits().assign(ward=lambda table: table.index // 2)
    table["employee_id"] = np.random.default_rng(2).integers(200, size=len(table))
    assert fault(load_table(tmp_path, table, **PLAIN, cluster="ward")) == (
        "repeated-people",
        "patient_nbr",
    )
    data = load_table(tmp_path, table, **PLAIN, cluster="patient_nbr")
    assert data.split_fault is None
    assert [(each.code, each.facts["column"]) for each in data.findings[-2:]] == [
        ("other-cluster-column", "employee_id"),
        ("other-cluster-column", "ward"),
    ]


def test_cluster_none_says_that_rows_were_sampled_one_by_one(tmp_path):
    data = load_table(tmp_path, visits(), **PLAIN, cluster="none")
    assert (data.split_fault, data["audit"].cluster) == (None, None)


def test_a_stated_split_must_keep_a_cluster_whole_and_still_needs_it_named(tmp_path):
    table = visits()
    names = np.array(["train", "val", "audit", "test"])
    by_person = table.assign(part=names[table["patient_nbr"] % 4])
    assert not load_table(tmp_path, by_person, **PLAIN, split="part").split_fault.facts[
        "across_splits"
    ]
    keys = PLAIN | {"split": "part", "cluster": "patient_nbr"}
    assert load_table(tmp_path, by_person, **keys).split_fault is None
    with pytest.raises(InputError, match=r"cluster '\d+' is in test .* and in train"):
        load_table(tmp_path, table.assign(part=np.resize(names, len(table))), **keys)


def test_amounts_codes_places_and_dates_that_repeat_are_no_keys(tmp_path):
    rng, rows = np.random.default_rng(0), 3000
    age, sex = rng.integers(18, 80, rows), rng.choice(["f", "m"], rows)
    salary = rng.integers(200, 900, rows) * 100
    table = pd.DataFrame(
        {
            "salary": salary,
            "age": age,
            "premium": (7.13 * age * np.where(sex == "f", 1, 1.37)).round(3),
            "score": rng.integers(300, 850, rows),
            "occupation_id": rng.integers(10, 70, rows),
            "zip": rng.integers(34000, 34700, rows),
            "price": rng.choice(rng.normal(50, 9, 800).round(2), rows),
            "day": np.datetime64("2020-01-01") + rng.integers(0, 900, rows),
            "sex": sex,
            "returned": salary > 60_000,
        }
    )
    data = load_table(tmp_path, table, **PLAIN)
    assert data.split_fault is None
    assert features(data) >= {"salary", "score", "occupation_id", "price"}


@pytest.mark.parametrize("rows", [120, 1500])
def test_columns_that_cycle_in_step_are_no_keys(tmp_path, rows):
    n = np.arange(rows)
    columns = {"age": 18 + n % 50, "income": 1000 + 37 * n % 500, "years": 1 + n % 60}
    table = pd.DataFrame(columns | {"sex": n % 2, "returned": 7 * n % 10 < 3, "job": n % 3})
    data = load_table(tmp_path, table, **PLAIN, bag_size=1)
    assert data.split_fault is None
    assert features(data) >= columns.keys()


def test_people_whose_sex_alternates_with_their_number_are_still_found(tmp_path):
    table = visits("x7", lambda person: person).assign(sex=lambda table: table["x7"] % 2)
    assert fault(load_table(tmp_path, table, **PLAIN)) == ("repeated-people", "x7")


@pytest.mark.parametrize(
    ("header", "blurred"),
    [("id", "sex returned"), ("contractorId", "sex returned"), ("x7", "sex"), ("x7", "returned")],
)
def test_a_key_of_many_rows_is_found_by_its_header_or_by_one_fact(tmp_path, header, blurred):
    table, rng = visits(header, each=12).drop(columns="height"), np.random.default_rng(2)
    for name in ("sex", "returned"):
        mistyped = rng.random(len(table)) < (1 if name in blurred else 0.04)
        table.loc[mistyped, name] = rng.choice(table[name], mistyped.sum())
    assert fault(load_table(tmp_path, table, **PLAIN, bag_size=1)) == ("repeated-people", header)


def test_cluster_none_gives_back_a_code_that_was_taken_for_a_key(tmp_path):
    data = load_table(tmp_path, visits("x7", "J{}".format), **PLAIN, cluster="none")
    assert "x7" in features(data)


def strangers(rows, **values):
    rng = np.random.default_rng(1)
    values |= {"sex": 2, "returned": 2}
    return pd.DataFrame({name: rng.integers(count, size=rows) for name, count in values.items()})


def test_copies_of_rows_void_certificates_in_one_file_or_across_two(tmp_path):
    table, keys = strangers(3000, age=20, hours=20, job=9, rooms=9, cars=5), PLAIN | {"bag_size": 1}
    assert load_table(tmp_path, table, **keys).split_fault is None
    table.sample(400, random_state=0).to_csv(tmp_path / "held.csv", index=False)
    found = load_table(tmp_path, table, **keys, audit_path="held.csv").split_fault
    assert (found.code, found.facts) == ("duplicate-rows", {"rows": 400, "total": 400})
    oversampled = pd.concat([table, table[:1000]]).assign(id=range(4000))
    assert load_table(tmp_path, oversampled, **keys).split_fault.code == "duplicate-rows"
    assert load_table(tmp_path, oversampled, **keys, cluster="none").split_fault is None


@pytest.mark.parametrize("values", [{"age": 5}, {"age": 20, "job": 9}, {"amount": 10_000}])
def test_rows_that_are_equal_by_chance_are_no_copies(tmp_path, values):
    table = strangers(5000, **values)
    assert table.duplicated().mean() > 0.05
    assert load_table(tmp_path, table, **PLAIN, bag_size=1).split_fault is None


@pytest.mark.parametrize("rows", [1000, 2500, 48_842])
def test_adults_sampling_weight_is_no_key(tmp_path, rows):
    adult = pd.read_parquet(BUNDLED / "adult.parquet").drop(columns="file")[:rows]
    keys = PLAIN | {"label": "income", "positive": ">50K", "bag_size": 1}
    data = load_table(tmp_path, adult, **keys)
    assert (data.split_fault, "fnlwgt" in features(data)) == (None, True)
