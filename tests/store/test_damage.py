"""Results that have lost a file, or gained one: each error names it, and a command that works."""

import errno
import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import fairtune
from fairtune.core.tensors import Tensors
from fairtune.findings.runs import run_not_trained_again
from fairtune.store.folder import SweepFolder
from fairtune.store.runs import runs_table
from fairtune.tracking import local_uri
from fairtune.tuning.scheduling.faults import Cause, Fault
from fairtune.tuning.scheduling.worker import PackResult, run_pack
from tests.helpers import (
    assert_mirrored,
    mlflow_runs,
    sweep_in_this_process,
    without_ray,
    write_sweep,
)
from tests.tables import people, table_data

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"
CERTIFY = ["--max", 0.9, "--confidence", 0.6]


@pytest.fixture
def folder(cli, tmp_path):
    people(400).to_csv(table := tmp_path / "people.csv", index=False)
    keys = {"params": {"epochs": 20, "lr": 0.03}, "space": {"alpha": [0.5, 1]}, "sampler": "grid"}
    write_sweep(tmp_path, data=table_data(table), **keys)
    return SweepFolder(sweep_in_this_process("sweep.yaml", mlflow=False).path)


def follow(cli, message, *further):
    """Run the command that a message ends in."""
    with without_ray():
        shown = cli(*shlex.split(message.strip().rpartition(": fairtune ")[2]), *further)
    assert shown.status == 0, shown.err
    return shown


@pytest.mark.parametrize("table", ["runs", "counts"])
@pytest.mark.parametrize("fate", ["missing", "damaged"])
def test_a_lost_table_is_named_and_trained_again(cli, folder, table, fate):
    before, path = fairtune.load().runs, folder.table_path(table)
    assert cli("sync").status == 0
    path.unlink() if fate == "missing" else path.write_bytes(path.read_bytes()[:-100])
    for command in ["pareto", "report", *(["sync", "status"] if table == "runs" else [])]:
        shown = cli(command, *(["--max", 0.9] if command == "pareto" else []))
        assert (shown.status, f"{table}.parquet: the file is {fate}" in shown.err) == (2, True)
    assert len(mlflow_runs(local_uri(Path("results")), "sweep")[1]) == 2
    path.unlink(missing_ok=True)
    follow(cli, shown.err)
    after = fairtune.load().runs
    assert after["model_checksum"].tolist() == before["model_checksum"].tolist()
    assert_mirrored(after, local_uri(Path("results")), "sweep")
    assert cli("pareto", "--max", 0.9).status == 0


def test_a_first_merge_that_was_cut_short_is_no_loss(folder):
    folder.table_path("runs").rename(folder.parts_path / "000000001.runs.parquet")
    assert len(fairtune.load().runs) == 2


def test_a_certificate_does_not_pass_to_a_run_that_was_trained_again(cli, folder):
    chosen = fairtune.load().pareto(max=0.9, confidence=0.6).choice.run_id
    assert fairtune.load().export("first", run=chosen).certificate
    folder.table_path("runs").unlink()
    sweep_in_this_process("sweep.yaml", mlflow=False)
    assert fairtune.load().export("second", run=chosen).certificate is None
    assert fairtune.load().export("third", max=0.9, confidence=0.6).certificate


def test_the_files_that_macos_adds_change_nothing(cli, folder):
    before = cli("pareto", *CERTIFY, "--adjust", "--json").out
    (folder.parts_path / "._000000001.runs.parquet").write_bytes(b"\0\5\26\7")
    for path in list(folder.path.parent.rglob("[!.]*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
    assert cli("pareto", *CERTIFY, "--adjust", "--json").out == before
    model = fairtune.load().pareto(max=0.9, adjust=True).choice.model_id
    for command in (["report"], ["sync"], ["list"], ["export", "--run", model, "--to", "model"]):
        assert cli(*command).status == 0


def test_moved_data_is_named_with_the_way_to_tell_its_new_place(cli, folder):
    run = fairtune.load().runs["run_id"][0]
    folder.model_path(run).write_bytes(b"damaged")
    Path("people.csv").rename("moved.csv")
    export = ["export", "--run", run, "--retrain", "--to", "model"]
    refused = cli(*export)
    assert (refused.status, "people.csv" in refused.err) == (2, True)
    assert "0 of 2 runs to do" in follow(cli, refused.err, "--set", "data.path=moved.csv").err
    assert cli(*export).status == 0


@pytest.mark.parametrize("command", ["report", "export", "predict", "audit"])
def test_a_full_disk_is_a_failure_and_no_bad_input(cli, folder, monkeypatch, command):
    fairtune.load().export("model", max=0.9)

    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("os.fsync", full)
    monkeypatch.setattr("shutil.copyfile", full)
    options = {
        "report": [],
        "export": ["--max", 0.9, "--to", "other"],
        "predict": ["model", "people.csv", "--to", "out.csv"],
        "audit": ["people.csv", "--sensitive", "sex", "--prediction", "rich", "--to", "page"],
    }
    shown = cli(command, *options[command])
    assert (shown.status, "The disk is full" in shown.err) == (1, True)


@pytest.mark.parametrize(
    ("trainer", "fate"), [("fmil", "zeroed"), ("fmil", "swapped"), ("badd", "zeroed")]
)
def test_weights_without_a_checksum_must_give_their_recorded_counts(cli, tmp_path, trainer, fate):
    shutil.copytree(FORMAT_1, tmp_path, dirs_exist_ok=True)
    folder = SweepFolder(Path("results/first"))
    runs = (
        runs_table(folder.runs()).to_pandas().query("trainer == @trainer and status == 'complete'")
    )
    kept = runs[[folder.model_path(run).exists() for run in runs["run_id"]]]
    kept = kept.query("deployable").sort_values("val_accuracy")
    other, run = kept["run_id"].iloc[[0, -1]]
    own = Tensors.read(folder.model_path(run))
    arrays = {
        "zeroed": {name: np.zeros_like(each) for name, each in own.arrays.items()},
        "swapped": Tensors.read(folder.model_path(other)).arrays,
    }
    Tensors(arrays[fate], own.about).write(folder.model_path(run))
    refused = cli("export", "first", "--run", run, "--to", "model")
    assert (refused.status, f"{run}.safetensors: its model" in refused.err) == (2, True)
    assert "--retrain" in refused.err
    assert not Path("model").exists()


@pytest.fixture
def pruned(cli, tmp_path):
    """A sweep of one seed whose beaten trials have lost their weights, and those that are kept."""
    keys = {"params": {"epochs": 2}, "space": {"hidden": list(range(4, 16))}, "sampler": "grid"}
    people(300).to_csv(table := tmp_path / "people.csv", index=False)
    path = write_sweep(tmp_path, data=table_data(table), keep_models="front", **keys)
    first = sweep_in_this_process(path, mlflow=False)
    return path, {each.stem for each in (first.path / "models").iterdir()}


def test_a_run_that_fails_when_it_is_trained_again_stays_complete(pruned, capsys):
    def fails_again(pack, *others):
        is_again = pack.first.seed == 0
        return (
            PackResult(fault=Fault(Cause.RAISED, "boom")) if is_again else run_pack(pack, *others)
        )

    found = sweep_in_this_process(pruned[0], fails_again, mlflow=False, seeds=3)
    said = capsys.readouterr().err
    assert any(run_not_trained_again(run, "boom").message in said for run in found.runs["run_id"])
    assert (set(found.runs["status"]), "train_again" in found.runs) == ({"complete"}, False)
    assert found.pareto(max=0.9).choice


def test_the_command_for_a_lost_table_covers_studies_that_were_run_apart(cli, tmp_path):
    people().to_csv(table := tmp_path / "people.csv", index=False)
    studies = {"a": {}, "same": {}, "b": {"params": {"epochs": 2}}, "never": {}}
    path = write_sweep(tmp_path, data=table_data(table), params={"epochs": 1}, studies=studies)
    for name in ("a", "same", "b"):
        found = sweep_in_this_process(path, mlflow=False, studies=name)
    (found.path / "counts.parquet").unlink()
    sweep_in_this_process(path, mlflow=False, studies="a", retry_failed=True)
    follow(cli, cli("pareto", "--study", "b").err)
    assert (set(found.runs["study"]), "train_again" in found.runs) == ({"a", "same", "b"}, False)
    assert cli("pareto").status == 0


@pytest.mark.parametrize("budget", [None, "1h"])
def test_a_front_trial_has_all_its_weights_after_seeds_are_added(pruned, budget):
    path, had_weights = pruned
    found = sweep_in_this_process(path, seeds=3, time_budget=budget)
    if budget:
        found = sweep_in_this_process(path, seeds=3)
    front = found.runs[found.runs["trial"].isin([each.trial for each in found.pareto().front])]
    assert not set(front.query("seed == 0")["run_id"]) <= had_weights
    assert set(front["run_id"]) <= {each.stem for each in (found.path / "models").iterdir()}
    for run in front["run_id"]:
        assert found.scores(run).size
    assert_mirrored(found.runs, local_uri(Path("results")), "sweep")
