"""Auditing an exported model: its defaults, and what changed since."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import fairtune
from fairtune import InputError
from fairtune.auditing.exported import AT_EXPORT
from fairtune.data.sources import BUNDLED
from tests.applicants import applicants, sweep_of
from tests.test_released import triangles

RELEASED = Path(__file__).parents[1] / "fixtures/exported-1"


def audit(table, model, **keys):
    return fairtune.audit(table, model=model, notify=lambda finding: None, **keys)


def codes(found):
    return [each.code for each in found.findings]


def later(table):
    """Other people like these."""
    return table.assign(Noise=table["Noise"] + 0.0005, Home=table["Home"] + len(table))


@pytest.fixture(scope="module")
def table():
    made = applicants().assign(Home=lambda t: t.index // 2, Weight=lambda t: 1 + t.index % 3)
    return made.assign(Repaid=np.where(made["Repaid"], "paid", "late"))


@pytest.fixture(scope="module")
def swept(table, tmp_path_factory):
    data = {"positive": "paid", "cluster": "Home", "weight": "Weight"}
    data |= {"groups": {"Race": {"ab": ["a", "b"], "c": ["c"]}}}
    folder = tmp_path_factory.mktemp("applicants")
    results = sweep_of(folder, table, data, trainer="trees", params={"rounds": 20})
    facts = results.export(folder / "model", max=0.5, confidence=0.9, adjust=True)
    return folder / "model", facts, results.scores(facts.run_id, "test")["row"] - 2


def test_on_its_own_test_rows_a_model_is_as_it_was(table, swept):
    model, facts, test_rows = swept
    found = audit(table.iloc[test_rows], model)
    assert (found.confidence, [each.limit for each in found.limits]) == (0.9, ["rd<=0.5"])
    assert (found.weighted, found.clusters) == (True, len(test_rows) // 2)
    assert found.metrics == pytest.approx({k: facts.metrics["test"][k] for k in found.metrics})
    assert (found.changes.inputs, found.findings) == ([], [])
    by_group = found.changes.groups["race"]["ab"]
    assert by_group.keys() >= {"share", "selection_rate", "recall"}
    for change in [*found.changes.metrics.values(), *by_group.values()]:
        assert (change.now, change.changed) == (pytest.approx(change.then), False)
    baseline = yaml.safe_load((model / "MLmodel").read_text())["metadata"]["baseline"]
    assert sum(each["rows"] for each in baseline["groups"]["sex"].values()) == len(test_rows)


def test_no_limit_holds_on_its_training_rows_in_any_form(table, swept, tmp_path):
    table.iloc[::-1, ::-1].to_csv(tmp_path / "other.tsv.gz", sep="\t", index=False)
    mixed = pd.concat([later(table), table.head(300)], ignore_index=True)
    for each in (swept[0].with_name("applicants.csv"), tmp_path / "other.tsv.gz", mixed):
        found = audit(each, swept[0], limits="rd<=0.9")
        stops = [each.code for each in found.findings if each.severity == "stops"]
        assert (found.limits[0].verdict, stops[0]) == ("undecided", "audited-on-training-file")
    assert audit(later(table), swept[0], limits="rd<=0.9").holds


def test_its_favourable_class_is_asked_for_unless_it_has_one(table, swept):
    with pytest.raises(InputError, match="favourable"):
        audit(later(table), swept[0], limits="rate_ratio>=0.5")
    for wanted in ("paid", "late"):
        found = audit(later(table), swept[0], limits="rate_ratio>=0.5", favourable=wanted)
        assert (found.favourable, "rate_ratio" in found.changes.metrics) == (wanted, False)
    adult = pd.read_parquet(BUNDLED / "adult.parquet").tail(500)
    assert audit(adult, RELEASED / "table").favourable == ">50K"


def test_it_says_what_changed(table, swept):
    new = table[(table["Sex"] == "male") | (table.index % 4 == 0)].copy()
    new["Noise"] += 1
    new["Branch"] = np.resize(["north", "south", "south", "West"], len(new))
    new.loc[new.index[::2], "Monthly Income"] = np.nan
    found = audit(new, swept[0], sensitive="Sex")
    shifts = {(each.column, each.kind): each.now for each in found.changes.inputs}
    assert shifts[("Branch", "unseen")] == pytest.approx(0.25, abs=0.01)
    assert shifts.keys() >= {
        ("Noise", "mean"),
        ("Branch", "categories"),
        ("Monthly Income", "blank"),
    }
    assert found.changes.groups["sex"]["female"]["share"].changed
    assert found.changes.metrics["accuracy"].changed
    assert found.changes.metrics["rd"].then == swept[1].metrics["test"]["rd_sex"]


def test_the_models_own_columns_may_be_absent(table, swept):
    bare = later(table).drop(columns=["Repaid", "Weight", "Home"])
    found = audit(bare, swept[0], limits="rd<=0.9")
    assert (found.metrics["accuracy"], found.limits[0].verdict) == (None, "undecided")
    assert [(each.code, each.severity, each.facts["column"]) for each in found.findings[:3]] == [
        ("model-label-absent", "informs", "Repaid"),
        ("model-weight-absent", "warns", "Weight"),
        ("model-cluster-absent", "stops", "Home"),
    ]
    assert audit(bare, swept[0], limits="rd<=0.9", cluster="none").holds
    with pytest.raises(InputError, match="unknown column 'Repaid'"):
        audit(bare, swept[0], label="Repaid")


def test_labels_that_are_spelt_anew_must_be_listed(table, swept):
    respelt = table.assign(Repaid=(table["Repaid"] == "paid").astype(int))
    with pytest.raises(InputError, match="is none of the classes"):
        audit(respelt, swept[0])
    listed = audit(respelt, swept[0], positive=1, set={"data.negative": 0})
    assert listed.metrics == audit(table, swept[0]).metrics
    with pytest.raises(InputError, match=r"positive class of .* is 'paid'"):
        audit(table, swept[0], positive="late")


def test_a_warning_about_its_sweeps_data_goes_with_the_model(tmp_path):
    leaky = applicants().assign(Chased=lambda t: np.where(t["Repaid"], "never", "twice"))
    results = sweep_of(tmp_path, leaky, {"keep": "Chased"}, trainer="trees", params={"rounds": 5})
    results.export(tmp_path / "model", max=1)
    found = audit(leaky, tmp_path / "model")
    [leak] = [each for each in found.findings if each.code == "label-leak"]
    assert (leak.severity, leak.subject.startswith(AT_EXPORT)) == ("warns", True)
    assert "table-summary" not in codes(found)


def test_a_model_without_a_baseline_has_only_its_inputs_compared():
    adult = pd.read_parquet(BUNDLED / "adult.parquet").query("file == 'adult.test'")
    found = audit(adult, RELEASED / "table")
    assert (found.limits[0].limit, found.holds, found.changes.inputs) == ("rd<=0.3", True, [])
    assert (found.changes.metrics, "no-baseline" in codes(found)) == ({}, True)
    assert audit(adult.query("age > 60"), RELEASED / "table").changes.inputs[0].column == "age"


def test_a_model_of_images_is_audited_on_a_table_of_files(tmp_path):
    for number, image in enumerate(triangles()["image"]):
        (tmp_path / f"{number}.png").write_bytes(image)
    then = pd.read_csv(RELEASED / "digits/predicted.csv")["prediction"]
    files = pd.DataFrame({"file": [f"{each}.png" for each in then.index], "side": ["l", "r"] * 10})
    files.assign(digit=(then + (then.index < 5)) % 10).to_csv(tmp_path / "t.csv", index=False)
    found = audit(tmp_path / "t.csv", RELEASED / "digits", sensitive="side", label="digit")
    assert found.metrics["accuracy"] == 0.75
