"""Findings before training: leaked labels, recoded protected columns, and bags that say nothing."""

import json

import numpy as np
import pandas as pd
import pytest

from fairtune.data.table.checks.leaks import find_leaks
from fairtune.data.table.settings import TableSettings
from tests.helpers import with_split, write_sweep

ROWS = 2000


def hires(share=0.3):
    rng = np.random.default_rng(0)
    skill = rng.normal(size=ROWS).round(3)
    merit = skill + rng.normal(size=ROWS)
    return pd.DataFrame(
        {
            "skill": skill,
            "sex": rng.choice(["f", "m"], ROWS),
            "race": rng.choice(list("abcd"), ROWS, p=[0.6, 0.2, 0.1, 0.1]),
            "hired": (merit > np.quantile(merit, 1 - share)).astype(int),
        }
    )


def loaded(folder, table, **keys):
    table.to_csv(folder / "t.csv", index=False)
    roles = {"label": "hired", "sensitive": ["sex", "race"], "bags": "none"}
    return TableSettings(name="table", path=folder / "t.csv", **roles | keys).load()


def warnings_of(cli, folder, table, data=None, **keys):
    table.to_csv(folder / "t.csv", index=False)
    roles = {"name": "table", "path": "t.csv", "label": "hired", "sensitive": "sex"}
    done = cli("sweep", write_sweep(folder, data=roles | (data or {}), **keys), "--dry-run")
    assert done.status == 0
    return "\n".join(line for line in done.err.splitlines() if line.startswith("Warning: t.csv: "))


@pytest.mark.parametrize("share", [0.3, 0.015])
def test_a_label_is_found_in_a_value_a_threshold_or_a_blank(tmp_path, share):
    table, rng = hires(share), np.random.default_rng(1)
    hired, noise = table["hired"] == 1, rng.random(ROWS)
    leaks = {
        "Reason": np.where(hired, "", rng.choice(["pay", "late"], ROWS)),
        "salary": np.where(hired, noise, np.nan),
        "bonus": np.where(hired, 500 * noise + 1, 0).round(2),
        "grade": (hired + noise).round(4),
        "office": np.where(hired, 4, rng.choice([1, 7], ROWS)),
        "with slips": hired ^ (noise < share / 20),
    }
    data = loaded(tmp_path, table.assign(**leaks))
    [found], [kept] = find_leaks(data), find_leaks(data, wanted=leaks)
    assert (found.code, found.severity) == ("suspected-label-leak", "stops")
    assert (kept.code, kept.severity, kept.facts) == ("label-leak", "warns", found.facts)
    assert sorted(found.facts["columns"]) == sorted(leaks)
    [rest] = find_leaks(data, wanted=leaks.keys() - {"bonus"})
    assert (rest.severity, rest.facts) == ("stops", {"columns": ["bonus"]})


def test_only_train_is_looked_at(tmp_path):
    table = hires().assign(part=np.resize(["train", "val", "audit", "test"], ROWS))
    table["leak"] = np.where(table["part"] == "train", 0, table["hired"])
    assert list(find_leaks(loaded(tmp_path, table, split="part"))) == []


def test_a_leak_is_found_from_bag_labels_alone(tmp_path):
    table = hires(0.15).assign(home=np.arange(ROWS) // 4)
    table["any"] = table.groupby("home")["hired"].transform("max")
    table["start"] = np.where(table["hired"], "may", "")
    table["salary"] = np.where(table.pop("hired"), table["skill"], np.nan)
    [found] = find_leaks(loaded(tmp_path, table, label=None, bag="home", bag_label="any"))
    assert (found.code, found.facts) == ("suspected-label-leak", {"columns": ["salary", "start"]})


def test_a_protected_column_is_found_recoded_or_merged(tmp_path):
    table = hires()
    table["title"] = np.where(table["sex"] == "m", "Mr", np.resize(["Ms", "Mrs"], ROWS))
    table["is_b"] = table["race"] == "b"
    data = loaded(tmp_path, table)
    by_sex, by_race = find_leaks(data)
    assert (by_sex.code, by_sex.severity) == ("attribute-leak", "warns")
    assert by_sex.facts == {"columns": ["title"], "attribute": "sex"}
    assert by_race.facts == {"columns": ["is_b"], "attribute": "race"}
    assert list(find_leaks(data, wanted=["Title"])) == [by_race]


@pytest.mark.parametrize("share", [0.5, 0.01, 0.002])
def test_rare_labels_and_columns_of_many_values_raise_no_alarm(tmp_path, share):
    rng = np.random.default_rng(1)
    many = {
        f"c{count}": [f"v{each}" for each in rng.integers(count, size=ROWS)]
        for count in (2, 100, 900)
    }
    rare = {f"flag {each}": rng.random(ROWS) < 0.005 for each in range(10)}
    assert list(find_leaks(loaded(tmp_path, hires(share).assign(**many, **rare)))) == []


def test_what_tells_a_person_apart_is_no_leak_where_people_repeat(tmp_path):
    people = hires().head(200).assign(person=np.arange(200))
    data = loaded(tmp_path, pd.concat([people] * 10), cluster="person")
    assert list(find_leaks(data)) == []
    assert list(find_leaks(with_split(data, "train", cluster=None))) != []


def test_adult_raises_no_alarm(adult):
    assert list(find_leaks(adult)) == []


def test_a_dry_run_warns_once_of_each_and_of_bags_that_are_nearly_all_positive(cli, tmp_path):
    table = hires(0.6).assign(code=lambda t: t["sex"] == "m", left=lambda t: 1 - t["hired"])
    keys = {"bags": "random", "keep": ["left"]}
    found = warnings_of(cli, tmp_path, table, keys, space={"data.seed": [0, 1]})
    assert found.count("'code' alone gives the protected sex") == 1
    assert found.count("'left' alone gives the label") == 1
    assert "bags of 5 are positive, so they teach little" in found
    assert "a smaller data.bag_size, or the other label as data.positive" in found
    assert warnings_of(cli, tmp_path, hires(0.6), {"bags": "random", "bag_size": 2}) == ""
    assert warnings_of(cli, tmp_path, hires(0.6), trainer="trees") == ""


def test_a_leak_stops_a_sweep_until_it_is_dropped_or_kept(cli, tmp_path):
    hires().assign(left=lambda t: 1 - t["hired"]).to_csv(tmp_path / "t.csv", index=False)
    sweep = ["sweep", "t.csv", "--label", "hired", "--sensitive", "sex", "--trials", "1"]
    before = set(tmp_path.rglob("*"))
    for more in ([], ["--dry-run"]):
        done = cli(*sweep, *more)
        assert (done.status, "--set data.keep" in done.err) == (2, True)
    assert set(tmp_path.rglob("*")) == before
    assert cli(*sweep, "--set", "data.drop=left", "--dry-run").status == 0
    assert cli(*sweep, "--set", "data.keep=left").status == 0
    found = json.loads(cli("pareto", "t", "--json").out)["findings"]
    assert ("label-leak", "warns") in [(each["code"], each["severity"]) for each in found]


def test_a_finished_sweep_with_a_leak_opens_again(cli, tmp_path, monkeypatch):
    hires().assign(left=lambda t: 1 - t["hired"]).to_csv(tmp_path / "t.csv", index=False)
    sweep = ["sweep", "t.csv", "--label", "hired", "--sensitive", "sex", "--trials", "1"]
    with monkeypatch.context() as unchecked:
        unchecked.setattr("fairtune.tuning.datasets.leak_findings", lambda *given: [])
        assert cli(*sweep).status == 0
    again = cli(*sweep)
    assert (again.status, "0 of" in again.err + again.out) == (0, True)
