"""Sweeps of the built-in trainers from file to choice, on the fake engine."""

import json
from dataclasses import replace

import moocore
import pandas as pd
import pytest
from safetensors import safe_open

import fairtune
from fairtune.data import adult as adult_module
from fairtune.data import biased_mnist as mnist_module
from fairtune.explain.gradcam import grad_cam_grid
from fairtune.store.folder import SweepFolder
from fairtune.tracking import local_uri
from tests.helpers import (
    assert_mirrored,
    first_rows,
    sweep_in_this_process,
    without_ray,
    write_sweep,
)
from tests.image_trees import PETS, codes_in, pets
from tests.tables import people, table_data

QUICK = {"params": {"epochs": 3}}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return tmp_path_factory.mktemp("results")


@pytest.fixture
def sweep(results, tmp_path, request):
    def run(keys, name=request.node.name, mlflow=False, **options):
        path = write_sweep(tmp_path, name, **keys)
        found = sweep_in_this_process(path, mlflow=mlflow, results=results, **options)
        if mlflow:
            assert_mirrored(found.runs, local_uri(results), name)
        return found

    return run


def test_changing_test_or_audit_labels_changes_no_suggestion_front_or_choice(sweep, monkeypatch):
    keys = QUICK | {"space": "fmil-rd", "trials": 20, "limits": ["rd<=0.1"]}
    honest = sweep(keys, "honest")
    load = adult_module.load

    def with_flipped_labels(settings):
        data = load(settings)
        flipped = {
            name: replace(data[name], y=1 - data[name].y, bag_label=1 - data[name].bag_label)
            for name in ("audit", "test")
        }
        return replace(data, splits={**data.splits, **flipped})

    monkeypatch.setattr(adult_module, "load", with_flipped_labels)
    flipped = sweep(keys, "flipped")

    assert (flipped.runs["test_accuracy"] + honest.runs["test_accuracy"]).tolist() == pytest.approx(
        [1] * 20
    )
    pd.testing.assert_frame_equal(
        *(each.runs.filter(regex="^(param|val)_") for each in (honest, flipped))
    )
    before, after = (each.pareto("rd", max=0.1) for each in (honest, flipped))
    assert [each.trial for each in before.front] == [each.trial for each in after.front]
    assert (before.choice.trial, before.choice.params) == (after.choice.trial, after.choice.params)


def test_extending_keeps_old_runs_and_equal_runs_are_trained_once(sweep):
    keys = QUICK | {
        "sampler": "grid",
        "space": {"alpha": [0.5, 1.0]},
        "studies": {"a": {}, "b": {}},
    }
    first = sweep(keys, mlflow=True).runs
    studies = keys["studies"] | {"c": {"params": {"alpha": 1.0}}}
    extended = sweep(
        keys | {"space": {"alpha": [0.5, 0.7, 1.0]}, "studies": studies}, mlflow=True, seeds=2
    )
    runs = extended.runs
    assert runs.groupby("study").size().to_dict() == {"a": 6, "b": 6, "c": 2}
    old = runs.query("study != 'c' and trial < 2 and seed == 0").reset_index(drop=True)
    pd.testing.assert_frame_equal(old, first)
    assert runs["run_id"].nunique() == runs["finished"].nunique() == 6
    assert len(extended.curves) == 6 * 3
    assert len({(each.params["alpha"]) for each in extended.pareto().front}) == len(
        extended.pareto().front
    )


def test_a_time_budget_stops_early_and_the_next_run_finishes(sweep):
    keys = QUICK | {"sampler": "random", "space": "fmil-rd", "trials": 3, "seeds": [0, 1]}
    assert sweep(keys, time_budget="0.000001s").runs["seed"].tolist() == [0, 0, 0]
    found = sweep(keys | {"keep_models": "front"})
    assert len(found.runs) == 6
    on_front = found.runs[found.runs["trial"].isin([each.trial for each in found.pareto().front])]
    val = found.runs[["val_accuracy", "val_rd"]].to_numpy() * [-1, 1]
    unbeaten = found.runs[moocore.is_nondominated(val, keep_weakly=True)]
    kept = {path.stem for path in (found.path / "models").iterdir()}
    assert kept == {*on_front["run_id"], *unbeaten["run_id"]}


def test_a_table_with_bag_labels_alone_sweeps_on_bag_accuracy(sweep, tmp_path, capsys):
    path = tmp_path / "people.csv"
    people(600).drop(columns="rich").rename(columns={"owns home": "Owns [home]?"}).to_csv(path)
    data = table_data(path, label=None, sensitive=["sex", "owns [home]?"])
    params = {"epochs": 15, "batch_size": 16, "lr": 0.02}
    space = {"method": ["fmil", "fattmil"], "alpha": {"low": 0.8, "high": 1}}
    found = sweep({"data": data, "params": params, "space": space, "trials": 4}, mlflow=True)
    assert "no val instance has a label of its own, so these are null" in capsys.readouterr().err
    runs = found.runs
    assert runs[["val_accuracy", "test_eo", "val_eo_sex"]].isna().all().all()
    assert runs["val_rd"].equals(runs[["val_rd_sex", "val_rd_owns_home"]].max(axis=1))

    front = found.pareto(max=0.2)
    assert front.against == "bag_accuracy"
    assert front.choice.test["bag_accuracy"] > 0.8
    with safe_open(found.path / f"models/{front.choice.run_id}.safetensors", "np") as model:
        encoding = json.loads(model.metadata()["fairtune.preprocessing"])
    assert (set(encoding["means"]), encoding["flagged"]) == ({"age", "savings"}, ["age"])
    with pytest.raises(fairtune.InputError, match="no val instance has a label"):
        found.pareto("eo")


def test_the_rows_that_have_a_label_give_the_instance_metrics(sweep, tmp_path):
    table = people(300)
    table.loc[table.index % 3 > 0, "rich"] = ""
    table.to_csv(tmp_path / "people.csv", index=False)
    keys = {"data": table_data(tmp_path / "people.csv"), "space": {"method": ["fmil", "freg"]}}
    found = sweep(QUICK | keys | {"sampler": "grid"})
    counts = pd.read_parquet(found.path / "counts.parquet").query(
        "split == 'val' and unit != 'bag'"
    )
    for run_id, accuracy in found.runs[["run_id", "val_accuracy"]].to_numpy():
        own = counts[counts["run_id"] == run_id]
        assert (own["count"].sum(), own.dropna(subset="label")["count"].sum()) == (135, 45)
        assert accuracy == own.query("label == predicted")["count"].sum() / 45
    assert len(found.runs) == 2


def test_a_sweep_in_which_no_run_completes_is_exit_1(results, cli, tmp_path):
    path = write_sweep(tmp_path, "doomed", params={"lr": 1e30})
    with without_ray(mlflow=False):
        shown = cli("sweep", path, "--results", results)
    assert shown.status == 1
    assert "no run completed" in shown.err
    assert "diverged in epoch 1" in shown.out
    assert cli("pareto", "doomed", "--results", results).status == 1


def test_a_sweep_of_image_files_ends_in_a_grad_cam_grid(sweep, results, tmp_path, cli):
    data = PETS | {"path": str(pets(tmp_path)[0])}
    studies = {"vanilla": {"params": {"method": "vanilla"}}, "badd": {"space": {"layer": [2, 4]}}}
    params = {"epochs": 8, "head_epochs": 4, "lr": 0.01, "batch_size": 16, "augment": "flip"}
    keys = {"trainer": "badd", "data": data, "params": params, "sampler": "grid"}
    found = sweep(keys | {"studies": studies}, name="pets")
    assert (found.runs["val_accuracy"] > 0.8).all()
    assert found.pareto("accuracy_gap_place", limits="accuracy_gap_flash>=-0.5").choice
    assert found.curves["train_conflicting_loss"].notna().all()

    grid = grad_cam_grid(
        SweepFolder(found.path),
        run_ids=[],
        studies=[],
        where={},
        images=4,
        layer=None,
    )
    assert [maps.title.split("\n")[0] for maps in grid.runs] == ["vanilla", "badd"]
    assert grid.is_conflicting.tolist() == [False, False, True, True]
    assert codes_in(grid.runs[0].images)[:, 0].tolist() == grid.label.tolist()
    named = [f"--run={run_id[:6]}" for run_id in found.runs["run_id"][:2]]
    assert cli("gradcam", "pets", *named, "--results", results, "--to", "maps.pdf").status == 0
    assert (tmp_path / "maps.pdf").read_bytes().startswith(b"%PDF")
    refused = cli("gradcam", "pets", "--run", "zz", "--results", results)
    assert (refused.status, "0 complete runs" in refused.err) == (2, True)


@pytest.mark.parametrize("name", ["badd-biased-mnist", "badd-fb-mnist", "badd-tune"])
def test_the_sweeps_for_two_cores_run_whole(results, monkeypatch, name):
    load = mnist_module.load
    monkeypatch.setattr(mnist_module, "load", lambda asked: first_rows(load(asked), 200, 300))
    shorter = {"params.epochs": 1, "params.bias_steps": 0, "objectives": ["accuracy", "rd"]}
    runs = sweep_in_this_process(
        name, mlflow=False, set=shorter, seeds=1, trials=2, results=results
    ).runs
    assert set(runs["status"]) == {"complete"}
    assert {"vanilla", "badd"} <= set(runs["param_method"])
