"""The commands that start no Ray."""

import json
import shlex
import socket
import subprocess
import sys

import pytest

from fairtune.spec.load import load_sweep
from fairtune.tuning.scheduling.capacity import Amount, Capacity
from tests.helpers import made_up_row, only_study, store, write_sweep
from tests.tables import people, table_data

ODD_NAME = r"_[red]$\x$ <b>"


@pytest.fixture
def stored(tmp_path):
    studies = {ODD_NAME: {}, "oracle": {"reference": True}}
    path = write_sweep(tmp_path, space={"alpha": [0.1, 0.2]}, sampler="grid", studies=studies)
    sweep = load_sweep(path)
    odd, oracle = sweep.studies.values()
    rows = [
        made_up_row(odd, 0, 0, {"alpha": 0.1}, val={"accuracy": 0.81, "rd": 0.04}),
        made_up_row(odd, 1, 0, {"alpha": 0.2}, val={"accuracy": 0.85, "rd": 0.2}),
        made_up_row(oracle, 0, 0, {"alpha": 0.1}, val={"accuracy": 0.9, "rd": 0.01}),
        made_up_row(oracle, 1, 0, {"alpha": 0.2}, val={}, status="failed", error="[/no] memory"),
    ]
    return store(tmp_path / "results", sweep, rows)


def test_pareto_prints_the_front_the_floor_and_the_choice_and_draws_them(cli, stored):
    shown = cli("pareto", "--metric", "RD", "--max", "0.05")
    assert shown.status == 0
    assert "Sweep sweep" in shown.out
    assert f"Choice for rd<=0.05: study {ODD_NAME}, trial 0" in shown.out
    assert "Always predicting no: val accuracy 0.750, rd 0.000" in shown.out
    assert "left out 1 of 4 trials" in shown.err
    assert (stored.path / "pareto-rd.png").read_bytes().startswith(b"\x89PNG")


def test_json_stands_alone_on_standard_output(cli, stored):
    found = json.loads(cli("pareto", "sweep", "--metric", "rd", "--max", "0.05", "--json").out)
    assert (found["sweep"], found["metric"], found["against"]) == ("sweep", "rd", "accuracy")
    assert [study["study"] for study in found["studies"]] == [ODD_NAME, "oracle"]
    assert found["studies"][1]["hypervolume"] == pytest.approx(0.9 * 0.99)
    assert [member["trial"] for member in found["front"]] == [1, 0]
    choice = found["choice"]
    assert (choice["n_seeds"], choice["params"]["alpha"]) == (1, 0.1)
    assert choice["val"] == choice["test"] == {"accuracy": 0.81, "rd": 0.04}
    assert choice["run_id"] == f"{ODD_NAME}-0-0"


def test_nothing_within_the_limit_is_exit_1_with_a_null_choice(cli, stored):
    shown = cli("pareto", "--max", "0.02", "--json")
    assert (shown.status, json.loads(shown.out)["choice"]) == (1, None)
    assert "no model meets rd<=0.02" in shown.err


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["pareto", "swep"], "did you mean 'sweep'"),
        (["pareto", "--metric", "rdd"], "--metric: unknown metric 'rdd'; did you mean 'rd'"),
        (["pareto", "--metric", "bag_accuracy"], "bag_accuracy is undefined"),
        (["pareto", "--metric", "accuracy", "--against", "accuracy"], "a front needs two metrics"),
        (["pareto", "--max", "5"], "five points is 0.05"),
        (["pareto", "--max", "nan"], "fractions"),
        (["pareto", "--limit", "eo<0.1"], "not a limit"),
        (["pareto", "--study", "oracel"], "did you mean 'oracle'"),
        (["pareto", "--where", "alfa=1"], "did you mean 'alpha'"),
        (["pareto", "--where", "alpha=0.9"], "they have 0.1, 0.2"),
        (["pareto", "--plot", "front.doc"], "must end in"),
        (["pareto", "--confidence", "0.95"], "no limit to certify"),
        (["pareto", "--max", "0.05", "--confidence", "95"], "such as 0.95"),
        (["pareto", "--limit", "rd>=0.05", "--confidence", "0.95"], "write rd<=0.05"),
        (["report", "--metric", "rdd"], "did you mean 'rd'"),
        (["report", "--tracking-uri", "nowhere"], "expected an MLflow server"),
        (["status", "--results", "nowhere"], "no results here"),
        (["ui"], "no mlflow.db"),
        (["sweep", "sweep.yaml", "--set", "params.lr=0.1"], "lr was 0.003 and is now 0.1"),
    ],
)
def test_bad_options_are_exit_2_with_one_message(cli, stored, arguments, expected):
    shown = cli(*arguments)
    assert (shown.status, shown.out) == (2, "")
    assert expected in shown.err
    assert shown.err.count("\n") == 1


def test_ui_names_a_port_that_is_taken(cli, stored):
    (stored.path.parent / "mlflow.db").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        shown = cli("ui", "--port", taken.getsockname()[1])
    assert shown.status == 2
    assert "choose another" in shown.err


def test_status_counts_runs_and_gives_causes(cli, stored):
    shown = cli("status").out
    assert "not running" in shown
    assert ["oracle", "grid", "2", "1", "1", "1", "0", "1"] in map(str.split, shown.splitlines())
    assert "[/no] memory" in shown


def test_list_shows_built_in_and_local_sweeps_and_results(cli, stored, tmp_path, monkeypatch):
    (tmp_path / "sweeps").mkdir()
    write_sweep(tmp_path / "sweeps", "mine", description="My own")
    (tmp_path / "sweeps" / "broken.yaml").write_text("trails: 3")
    shown = cli("list").out
    for expected in ("fmil-adult", "badd-ablations", "My own", "did you mean 'trials'", "fmil-eo"):
        assert expected in shown
    assert "Results in results" in shown
    monkeypatch.setenv("FAIRTUNE_RESULTS", "elsewhere")
    assert "No results in elsewhere" in cli("list").out


def test_the_where_that_a_message_suggests_works(cli, tmp_path):
    people().to_csv(tmp_path / "a.csv", index=False)
    studies = {
        "two": {"data": {"sensitive": ["sex", "owns home"]}},
        "one": {"data": {"groups": ["male", "female"]}},
    }
    sweep = load_sweep(write_sweep(tmp_path, data=table_data(tmp_path / "a.csv"), studies=studies))
    val = {"accuracy": 0.8, "rd": 0.01}
    rows = [
        made_up_row(each, 0, val=val, scored_instances=each.name) for each in sweep.studies.values()
    ]
    store(tmp_path / "results", sweep, rows)
    suggested = shlex.split(cli("pareto", "--max", 0.05).err.partition("such as")[2])
    assert len(suggested) == 4
    assert "study two" in cli("pareto", "--max", 0.05, *suggested).out


def test_a_dry_run_says_what_and_where_and_writes_nothing(cli, tmp_path):
    shown = cli("sweep", "badd-ablations", "--dry-run", "--seeds", "2")
    assert shown.status == 0
    assert "42 runs to do. In the grids, 8 runs repeat others" in shown.out
    assert "embedded Ray" in shown.out
    assert "not the paper's" in shown.out
    assert list(tmp_path.iterdir()) == []


def test_train_prints_epochs_and_metrics_and_stores_nothing(cli, tmp_path):
    shown = cli("train", "fmil-adult", "--set", "params.epochs=2", "--set", "data.bags=random")
    assert shown.status == 0
    assert "epoch 2: train_loss" in shown.err
    assert "worst_group_accuracy" in shown.out
    assert list(tmp_path.iterdir()) == []


def test_help_and_pareto_load_no_heavy_library(stored, tmp_path):
    def loaded(*arguments):
        script = "import sys, atexit; atexit.register(lambda: print(*sys.modules))\n"
        script += "import fairtune.__main__"
        done = subprocess.run(
            [sys.executable, "-c", script, *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=True,
        )
        return set(done.stdout.split())

    heavy = {"pandas", "torch", "ray", "optuna", "mlflow", "sklearn"}
    assert not loaded("--help") & (heavy | {"numpy", "pydantic"})
    assert not loaded("pareto") & heavy


@pytest.mark.parametrize(
    ("resources", "slots"),
    [
        ({}, 8),
        ({"gpus": 0}, 24),
        ({"gpus": 0.4}, 4),
        ({"gpus": 2}, 1),
        ({"cpus": 6}, 2),
        ({"gpus": 3}, 0),
    ],
)
def test_packs_are_fitted_to_each_nodes_cpus_and_gpus(tmp_path, resources, slots):
    cluster = Capacity("a cluster", (Amount(cpus=16, gpus=2), Amount(cpus=8, gpus=0)))
    assert cluster.slots(only_study(tmp_path, resources=resources)) == slots


def test_packs_wait_for_gpus_that_were_lost(tmp_path):
    bereft = Capacity("a cluster", (Amount(cpus=8, gpus=0),), had_gpus=True)
    assert bereft.slots(only_study(tmp_path)) == 0
    assert bereft.slots(only_study(tmp_path, resources={"gpus": 0})) == 8


def test_pareto_leads_with_the_choice_and_is_short_unless_all_is_asked_for(cli, tmp_path):
    sweep = load_sweep(write_sweep(tmp_path, studies={"usual": {"reference": True}, "fair": {}}))
    rows = [
        made_up_row(study, n, val={"accuracy": 0.8 + n / 1000, "rd": n / 1000})
        for study in sweep.studies.values()
        for n in range(60)
    ]
    store(tmp_path / "results", sweep, rows)
    short, whole = (
        cli("pareto", "--max", 0.033, *more).out.splitlines() for more in ([], ["--all"])
    )
    assert short[2].startswith("Choice for rd<=0.033: study fair, trial 33")
    assert (len(short) <= 28, len(whole) > 120) == (True, True)
    assert sum("(choice)" in line for line in short) == 1
