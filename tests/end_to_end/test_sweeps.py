"""What only a real Ray shows of sweeps: results and code that travel between processes."""

import pandas as pd
import pytest

import fairtune
from fairtune.data import biased_mnist as mnist_module
from fairtune.findings.runs import run_failed
from fairtune.spec.load import load_sweep
from fairtune.tracking import local_uri
from fairtune.tuning.launch import run_sweep
from fairtune.tuning.options import Launch
from fairtune.tuning.ray_engine.cluster import connected
from fairtune.tuning.scheduling.capacity import local_cpus
from tests.end_to_end.test_own_sweeps import OWN, PEOPLE, TRAINER
from tests.helpers import assert_mirrored, first_rows, without_ray, write_sweep
from tests.tables import people

QUICK = {"params": {"epochs": 3}}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with connected(None):
        yield tmp_path_factory.mktemp("results")


@pytest.fixture
def sweep(results, tmp_path, request):
    def run(keys, name=request.node.name, **options):
        found = fairtune.sweep(write_sweep(tmp_path, name, **keys), results=results, **options)
        assert_mirrored(found.runs, local_uri(results), name)
        return found

    return run


def test_a_run_that_raises_or_diverges_is_one_failed_run_and_the_sweep_goes_on(sweep, capsys):
    studies = {
        "diverges": {"space": {"lr": [0.003, 1e30, 0.01]}},
        "raises": {"space": {"hidden": [2**50, 8]}},
        "slow": {"params": {"hidden": 9}, "run_timeout": "0.001s"},
    }
    found = sweep(QUICK | {"sampler": "grid", "studies": studies})
    runs = found.runs.set_index(["study", "trial"])
    errors = runs.query("status == 'failed'")["error"]
    assert (len(runs), list(errors.index)) == (6, [("diverges", 1), ("raises", 0), ("slow", 0)])
    for error, expected in zip(
        errors, ["diverged in epoch 1", "RuntimeError", "run_timeout"], strict=True
    ):
        assert expected in error
    assert runs.loc[errors.index, "val_accuracy"].isna().all()
    front = {(each.study, each.trial) for study in found.pareto().studies for each in study.front}
    assert front
    assert not front & set(errors.index)
    assert len(list((found.path / "models").iterdir())) == 3
    assert run_failed("diverges", 1, 0, errors["diverges", 1]).message in capsys.readouterr().err

    studies["slow"]["run_timeout"] = "1h"
    with without_ray():
        retried = sweep(QUICK | {"sampler": "grid", "studies": studies}, retry_failed=True).runs
    assert retried.query("status == 'failed'")["study"].tolist() == ["diverges", "raises"]


def test_badd_ablations_run_whole_with_one_bias_model(results, biased_mnist, monkeypatch, cli):
    monkeypatch.setattr(mnist_module, "load", lambda settings: first_rows(biased_mnist, 512, 200))
    shown = cli("sweep", "badd-ablations", "--set", "params.epochs=1", "--results", results)
    assert shown.status == 0
    found = fairtune.load("badd-ablations", results=results)
    runs = found.runs
    assert (len(runs), runs["run_id"].nunique(), set(runs["status"])) == (21, 17, {"complete"})
    assert len(list((found.path / "shared").iterdir())) == 1
    assert_mirrored(runs, local_uri(results), "badd-ablations")
    for study in ("vanilla", "layer", "fusion", "batch-size", "bias-noise", "bias-source"):
        assert f"Study {study} (1 seed)" in shown.out
    assert "short schedule" in shown.out
    # 200 images leave some of the 100 (class, colour) cells empty.
    assert runs["val_eo"].isna().all()
    assert "these are null on val: eo" in shown.err
    assert cli("pareto", "--metric", "rd", "--results", results).status == 0


def test_workers_get_a_trainers_source_from_ray_alone(results, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / "people.py").write_text(PEOPLE)
    (project / "mine.py").write_text(TRAINER)
    space = {"shift": [0.0, 1.0], "scale": [1, 0.5], "kind": [[8, 8], "auto"]}
    sweep = load_sweep(write_sweep(project, "shipped", **OWN, space=space, sampler="grid"))
    project.rename(tmp_path / "hidden")
    runs = fairtune.Results(run_sweep(sweep, Launch(results))).runs
    assert runs["status"].tolist() == ["complete"] * 8
    assert_mirrored(runs, local_uri(results), "shipped")


def test_this_process_gives_the_same_runs_as_ray(results, tmp_path):
    people(200).drop(columns=["household", "savings"]).to_csv(tmp_path / "t.csv", index=False)
    # TPE goes by the results that it has heard so far, so it repeats itself only on one slot.
    studies = {
        "adaptive": {"trials": 12, "resources": {"cpus": local_cpus()}},
        "blind": {"trials": 4, "sampler": "random", "seeds": [0, 1]},
    }
    data = {"name": "table", "path": "t.csv", "label": "rich", "sensitive": "sex"}
    keys = {"trainer": "trees", "data": data, "space": "trees", "params": {"rounds": 20}}
    sweep = load_sweep(write_sweep(tmp_path, "engines", **keys, studies=studies))
    on_ray = run_sweep(sweep, Launch(results))
    here = run_sweep(sweep, Launch(tmp_path / "results", in_process=True))
    assert [run.status for run in here.runs()] == ["complete"] * 20

    def stored(folder, table):
        frame = pd.read_parquet(folder.table_path(table))
        frame = frame.drop(columns=["seconds", "finished"], errors="ignore")
        return frame.sort_values(list(frame), ignore_index=True)

    for table in ("runs", "counts", "curves"):
        pd.testing.assert_frame_equal(stored(here, table), stored(on_ray, table), check_exact=True)
