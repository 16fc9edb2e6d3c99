"""A `Trainer` from outside the package: found, swept, resumed and exported."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fairtune
from fairtune.core.plugins.importing import installed_trainers
from fairtune.model.model_file import ModelFile
from fairtune.spec.load import load_sweep
from fairtune.spec.runs import RunSpec
from tests.helpers import codes, only_study, sweep_in_this_process, write_sweep
from tests.tables import people, table_data

EXAMPLE = Path(__file__).parents[2] / "examples/logistic_trainer.py"
PLAIN = {"bag": None, "bag_label": None, "drop": ["household", "claimed"], "cluster": "none"}
FUNCTION = """
import fairtune

def train(run):
    assert (run.data["train"].bag is None) == run.params["has_no_bags"]
    rich = {name: run.data[name].x[:, 1] > 0.7 for name in ("val", "audit", "test")}
    return {name: fairtune.Predictions(predicted=each) for name, each in rich.items()}
"""


@pytest.fixture
def keys(tmp_path):
    shutil.copy(EXAMPLE, tmp_path / "mine.py")
    people(600).to_csv(table := tmp_path / "people.csv", index=False)
    return {"trainer": "mine.py:LOGISTIC", "data": table_data(table, **PLAIN)}


def test_one_file_is_swept_certified_and_exported_and_then_not_needed(tmp_path, keys, cli):
    keys["data"] |= {"sensitive": "job", "groups": ["nurse", "café owner"]}
    people(900).replace({"job": {"": "none"}}).to_csv("people.csv", index=False)
    path = write_sweep(tmp_path, **keys, space={"decay": [1e-4, 10.0]}, sampler="grid")
    found = sweep_in_this_process(path)
    runs = found.runs.set_index("param_decay")
    assert runs["val_accuracy"][1e-4] > 0.88 > runs["val_accuracy"][10]
    assert runs.filter(regex="^(val|test)_bag").empty

    with (tmp_path / "mine.py").open("a") as file:
        file.write("# edited\n")
    assert "the source of mine.py:LOGISTIC was" in " ".join(cli("sweep", path).err.split())
    (tmp_path / "mine.py").unlink()
    exported = found.export("model", max=0.3, confidence=0.95)
    assert exported.certificate.run_id == runs["run_id"][1e-4]
    card = Path("model/MODEL_CARD.md").read_text()
    assert "bag" not in card + cli("pareto", "--max", 0.3).out
    assert "loading the model runs it" in card
    assert "scipy==" in Path("model/requirements.txt").read_text()

    test = found.scores(exported.run_id, "test")
    said = fairtune.predict("model", "people.csv").set_index("row").loc[test["row"]]
    np.testing.assert_allclose(said["score"], test["score"])
    assert said["prediction"].tolist() == test["predicted"].tolist()


def test_its_runs_reach_a_process_that_lacks_the_file(tmp_path, keys):
    run = RunSpec.of(only_study(tmp_path, **keys, params={"penalty": 2}), {}, 0)
    sent = pickle.dumps(run)
    (tmp_path / "mine.py").unlink()
    there = "import pickle, sys; run = pickle.load(sys.stdin.buffer); print(run.id, run.params)"
    shown = subprocess.run([sys.executable, "-c", there], input=sent, capture_output=True)
    assert shown.stdout.decode().split() == [run.id, "penalty=2.0", "decay=0.0001"]


def test_its_weights_are_trained_again_from_the_file(tmp_path, keys, cli):
    found = sweep_in_this_process(write_sweep(tmp_path, **keys, keep_models="none"))
    [run_id] = found.runs["run_id"]
    assert "retrained-differs" not in codes(found.export("model", run=run_id, retrain=True))
    (tmp_path / "mine.py").write_text("")
    with pytest.raises(fairtune.InputError, match="has changed since the sweep ran"):
        found.export("other", run=run_id, retrain=True)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    site = tmp_path / "site"
    (about := site / "fair_logistic-1.2.dist-info").mkdir(parents=True)
    shutil.copy(EXAMPLE, site / "fair_logistic.py")
    (site / "fair_rule.py").write_text(FUNCTION)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: fair-logistic\nVersion: 1.2\n")
    (about / "entry_points.txt").write_text(
        "[fairtune.trainers]\nlogistic = fair_logistic:LOGISTIC\nrule = fair_rule:train\n"
    )
    monkeypatch.syspath_prepend(site)
    installed_trainers.cache_clear()
    yield
    installed_trainers.cache_clear()


def test_an_installed_package_offers_trainers_by_name(tmp_path, keys, installed, cli):
    studies = {
        "record": {"trainer": "Logistic"},
        "function": {"trainer": "rule", "params": {"has_no_bags": False}},
    }
    found = sweep_in_this_process(write_sweep(tmp_path, data=keys["data"], studies=studies))
    runs = found.runs.set_index("study")
    assert runs["trainer"].to_dict() == {"record": "logistic", "function": "rule"}
    assert set(runs["status"]) == {"complete"}
    found.export("model", run=runs["run_id"]["record"])
    assert "fair-logistic==1.2" in Path("model/requirements.txt").read_text()
    with pytest.raises(fairtune.InputError, match="did you mean 'logistic'"):
        load_sweep(write_sweep(tmp_path, trainer="logistik"))


def test_images_is_another_name_for_badd(tmp_path):
    studies = [
        only_study(tmp_path, trainer=name, data="biased-mnist") for name in ("images", "badd")
    ]
    assert studies[0] == studies[1]


@pytest.mark.parametrize(
    ("change", "edit", "expected"),
    [
        ({"params": {"penalty": -1}}, "", "params.penalty: must be greater than or equal to 0"),
        ({"params": {"pennalty": 1}}, "", "did you mean 'penalty'"),
        ({"data": "biased-mnist"}, "", "needs table; choose from: adult, acs-income, table"),
        ({"early_stopping": True}, "", "reports no epochs"),
        ({"trainer": "mine.py:LOGISTICS"}, "", "did you mean 'LOGISTIC'"),
        ({}, "LOGISTIC = 3", "expected a function or a fairtune.Trainer, got 3"),
        ({}, "LOGISTIC = fairtune.Trainer(settings=dict, train=train)", "must be a subclass"),
        (
            {},
            "LOGISTIC = fairtune.Trainer(settings=Settings, train=train, inputs='table')",
            "inputs must be a tuple",
        ),
        ({}, "import no_such_library", "importing it raised ModuleNotFoundError"),
    ],
)
def test_a_fault_is_refused_before_anything_starts(tmp_path, keys, cli, change, edit, expected):
    with (tmp_path / "mine.py").open("a") as file:
        file.write(edit)
    shown = cli("sweep", write_sweep(tmp_path, **keys | change), "--dry-run")
    assert shown.status == 2
    assert expected in " ".join(shown.err.split())


@pytest.mark.parametrize("trainer", ["mine.py:LOGISTIC", "rule.py:train"])
def test_a_plain_table_is_never_described_in_bags(tmp_path_factory, tmp_path, keys, cli, trainer):
    (tmp_path / "rule.py").write_text(FUNCTION)
    # So many are positive that every bag of 5 would be.
    people(100).assign(rich=["no"] + ["yes"] * 9 * 33 + ["no"] * 2).to_csv("people.csv")
    shown = cli("sweep", write_sweep(tmp_path, **keys | {"trainer": trainer}), "--dry-run")
    said = " ".join((shown.out + shown.err).split())
    assert "300 rows; 99% of rows are positive" in said
    assert "bag" not in said.replace(str(tmp_path), "")


def test_a_function_finds_built_bags_unless_the_sweep_says_none(tmp_path, keys, cli):
    (tmp_path / "rule.py").write_text(FUNCTION)
    studies = {
        "default": {"params": {"has_no_bags": False}},
        "none": {"params": {"has_no_bags": True}, "data": {"bags": "none"}},
    }
    path = write_sweep(tmp_path, **keys | {"trainer": "rule.py:train"}, studies=studies)
    runs = sweep_in_this_process(path).runs.set_index("study")
    assert runs["val_bag_accuracy"].notna().to_dict() == {"default": True, "none": False}
    assert runs["val_accuracy"].nunique() == runs["scored_instances"].nunique() == 1


def test_fmil_refuses_a_table_without_bags(tmp_path):
    with pytest.raises(fairtune.InputError, match=r"data\.bags: the fmil trainer learns from bags"):
        only_study(tmp_path, data={"name": "adult", "bags": "none"})


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("threshold = 0.5", "threshold = 0.99", "so an export would be another model"),
        ("job.data.truth(name)", "job.data.truth('val')", "audit scores aren't of the audit rows"),
        ("steps=fit.nit", "extra={'val': {'rd': 0.0}}", "extra has 'rd', which is a metric"),
        ("return expit(rows", "return (rows", "expected probabilities from 0 to 1"),
        (
            "load=Predictor",
            "load=lambda w, _: Predictor({k: 2 * w[k] for k in w})",
            "scores val oth",
        ),
        ("labelled = rows.y >= 0", "labelled = 1 / 0", "division by zero (mine.py, line 29)"),
        ("    threshold = 0.5", "", "raised AttributeError"),
        ('{"coefficients": fit.x}', '{"coefficients": fit.x, "fit": fit}', "no array of numbers"),
        ('{"coefficients": fit.x}', '{"coefficients": fit.x * np.nan}', "or not a number"),
        ("scores, weights=weights,", "scores,", "returned no weights"),
    ],
)
def test_a_model_that_could_not_be_exported_as_scored_fails_its_run(
    tmp_path, keys, old, new, expected
):
    (tmp_path / "mine.py").write_text(EXAMPLE.read_text().replace(old, new))
    found = sweep_in_this_process(write_sweep(tmp_path, **keys), results=tmp_path / "results")
    [error] = found.runs["error"]
    assert expected in error


def test_its_settings_may_be_lists_mixed_or_optional(tmp_path, keys):
    more = """    hidden: list[int] = [1, 2]
    features: int | str = 1
    cap: float | None = None
    decay:"""
    (tmp_path / "mine.py").write_text(EXAMPLE.read_text().replace("    decay:", more))
    space = {"features": [1, "sqrt"], "cap": {"low": 0.5, "high": 1, "step": 0.5}}
    path = write_sweep(tmp_path, **keys, space=space, sampler="grid")
    found = sweep_in_this_process(path, results=tmp_path / "results", mlflow=False)
    assert found.runs["param_features"].tolist() == ["1", "1", "sqrt", "sqrt"]
    assert (set(found.runs["param_hidden"]), set(found.runs["param_cap"])) == ({"[1, 2]"}, {0.5, 1})
    found.export(tmp_path / "model", run=found.runs["run_id"][0])
    assert ModelFile.read(tmp_path / "model/data/model.safetensors").about["settings"][
        "hidden"
    ] == [1, 2]
