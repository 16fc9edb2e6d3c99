import math
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from urllib.parse import unquote

import pytest

import fairtune
from fairtune import tracking
from fairtune.core.files import write_table
from fairtune.spec.load import load_sweep
from fairtune.store.details import details_table
from fairtune.store.folder import SweepFolder
from fairtune.store.runs import runs_table
from fairtune.store.writer import open_writer
from fairtune.tracking.local_store import ensure_store
from tests.helpers import assert_mirrored, made_up_row, mlflow_runs, store, write_sweep


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """One MLflow store for the module, in a folder whose name a URI must escape."""
    mark = "" if version("sqlalchemy").startswith("2.0.") else "?"
    return tmp_path_factory.mktemp("odd") / f"50% of α{mark} #1"


@pytest.fixture
def sweep(tmp_path, request):
    return load_sweep(write_sweep(tmp_path, space={"alpha": [0.1, 0.2]}), name=request.node.name)


def three_runs(results, sweep, **last):
    [study] = sweep.studies.values()
    stored = [
        made_up_row(study, trial, 0, {"alpha": 0.1}, val={"accuracy": 0.8, "eo": None})
        for trial in range(3)
    ]
    stored[-1] = replace(stored[-1], **last)
    return store(results, sweep, stored)


def check(results, sweep):
    runs = fairtune.load(sweep.name, results=results).runs
    assert_mirrored(runs, tracking.local_uri(results), sweep.name)


def test_catching_up_twice_writes_once(results, sweep):
    folder = three_runs(results, sweep)
    assert [tracking.Mirror(folder, None).catch_up() for _ in range(2)] == [3, 0]
    check(results, sweep)
    assert tracking.database_path(results).is_file()
    assert [path.name for path in results.parent.iterdir()] == [results.name]
    assert unquote(tracking.local_uri(results)).endswith(f"{results.name}/mlflow.db")


def test_a_run_that_a_crash_left_running_is_replaced(results, sweep):
    folder = three_runs(results, sweep)
    tracking.Mirror(folder, None).catch_up()
    client, runs = mlflow_runs(tracking.local_uri(results), sweep.name)
    client.update_run(runs[0].info.run_id, status="RUNNING")
    assert tracking.Mirror(folder, None).catch_up() == 1
    check(results, sweep)


def test_a_retry_replaces_the_failure(results, sweep):
    folder = three_runs(results, sweep, status="failed", error="boom", val={}, test={})
    tracking.Mirror(folder, None).catch_up()
    with open_writer(folder) as writer:
        writer.append([replace(folder.runs()[-1], status="complete", error=None, finished=1.8e9)])
    assert tracking.Mirror(folder, None).catch_up() == 1
    check(results, sweep)


def test_a_deleted_sweep_leaves_no_runs_beside_its_successor(results, sweep):
    folder = three_runs(results, sweep)
    tracking.Mirror(folder, None).catch_up()
    shutil.rmtree(folder.path)
    tracking.Mirror(three_runs(results, sweep), None).catch_up()
    check(results, sweep)


def test_on_a_shared_store_other_peoples_runs_are_left_alone(results, sweep, tmp_path):
    tracking.Mirror(three_runs(results, sweep), None).catch_up()
    tracking.Mirror(three_runs(tmp_path, sweep), tracking.local_uri(results)).catch_up()
    assert len(mlflow_runs(tracking.local_uri(results), sweep.name)[1]) == 6


def tagged(results, sweep, tag):
    _, runs = mlflow_runs(tracking.local_uri(results), sweep.name)
    return sorted(run.info.run_name for run in runs if run.data.tags.get(tag) == "true")


def test_the_front_tag_stays_true_as_trials_and_seeds_are_added(results, tmp_path):
    def grown(seeds):
        path = write_sweep(tmp_path, space={"alpha": [0.1, 0.2]}, studies={"it's": {}})
        return load_sweep(path, name="growing", seeds=seeds)

    def made_up(trial, accuracy, rd, seed=0):
        val = {"accuracy": accuracy, "rd": rd}
        return made_up_row(sweep.studies["it's"], trial, seed, {"alpha": 0.1}, val=val)

    def front():
        return [name.split()[0] for name in tagged(results, sweep, "fairtune.front")]

    sweep = grown(seeds=1)
    mirror = tracking.Mirror(
        store(results, sweep, [made_up(0, 0.8, 0.1), made_up(1, 0.7, 0)]), None
    )
    mirror.catch_up()
    assert front() == ["it's-0-seed0", "it's-1-seed0"]
    store(results, sweep, [made_up(2, 0.9, 0.1)])
    mirror.write([made_up(2, 0.9, 0.1)])
    assert front() == ["it's-1-seed0", "it's-2-seed0"]
    sweep = grown(seeds=2)
    tracking.Mirror(store(results, sweep, [made_up(0, 0.8, 0.1, seed=1)]), None).catch_up()
    assert front() == ["it's-0-seed0", "it's-0-seed1"]


def test_a_run_is_named_by_its_swept_settings_and_lacks_those_with_no_effect(results, tmp_path):
    sweep = load_sweep(write_sweep(tmp_path, space={"alpha": [0.1, 0.2]}), name="named")
    tracking.Mirror(
        three_runs(results, sweep, val={"accuracy": 0.8, "rd_a=[b]": 0.5}), None
    ).catch_up()
    _, runs = mlflow_runs(tracking.local_uri(results), sweep.name)
    [run] = [each for each in runs if each.info.run_name == "named-2-seed0 alpha=0.1"]
    assert run.data.metrics["val_rd_a__b_"] == 0.5
    assert {"alpha", "lr", "data.bag_size"} <= run.data.params.keys()
    assert not {"lambda", "attention_hidden"} & run.data.params.keys()


def test_the_report_goes_with_one_run_and_a_copys_stays_in_the_copy(results, sweep, tmp_path):
    folder = three_runs(results, sweep)
    page, keys = tmp_path / "report.html", [run.key for run in folder.runs()]
    page.write_text("the page")
    assert tracking.log_report(folder, None, keys[0], page) is None
    tracking.Mirror(folder, None).catch_up()
    copy = shutil.copytree(results, tmp_path / "copy")
    names = [
        tracking.log_report(SweepFolder(copy / sweep.name), None, key, page) for key in keys[:2]
    ]
    assert tagged(copy, sweep, "fairtune.report") == names[1:]
    assert len(list(copy.rglob("report.html"))) == 2
    assert list(results.rglob("report.html")) == []
    check(copy, sweep)


def as_mlflow_reads_it(uri, name):
    client, runs = mlflow_runs(uri, name)
    own = {"run_id", "run_uuid", "experiment_id", "artifact_uri"}
    read = {"tags": client.get_experiment_by_name(name).tags}
    for run in runs:
        assert run.info.artifact_uri.endswith(f"/{run.info.run_id}/artifacts")
        history = [
            (each.key, each.step, each.timestamp, repr(each.value))
            for key in run.data.metrics
            for each in client.get_metric_history(run.info.run_id, key)
        ]
        read[run.info.run_name] = {
            "info": {key: value for key, value in run.info if key not in own},
            "latest": {key: repr(value) for key, value in run.data.metrics.items()},
            "history": sorted(history),
            "params": run.data.params,
            "tags": run.data.tags,
        }
    return read


def test_bulk_writes_read_the_same_as_those_of_mlflows_client(results, sweep, tmp_path):
    [study] = sweep.studies.values()
    odd = {"accuracy": 0.5, "rd": 0.0, "a": math.nan, "b": math.inf, "c": -math.inf, "x" * 300: 1.0}
    stored = [
        made_up_row(study, 0, 0, {"alpha": 0.1}, val=odd),
        made_up_row(study, 1, 0, {"alpha": 0.2}, val={}, status="failed", error="é'" * 5000),
        made_up_row(study, 2, 0, {"alpha": 0.2}, val={}, status="stopped"),
    ]
    curves = [
        {"run_id": each.run_id, "epoch": epoch, "train_loss": 1 / epoch, "val_rd": epoch / 999}
        for each, epochs in ((stored[0], 600), (stored[2], 3))
        for epoch in range(1, epochs + 1)
    ]
    folder = store(results, sweep, [])
    write_table(folder.table_path("runs"), runs_table(stored))
    write_table(folder.table_path("curves"), details_table("curves", curves))
    ensure_store(tmp_path)
    uris = tracking.local_uri(results), tracking.local_uri(tmp_path)
    assert [tracking.Mirror(folder, uri).catch_up() for uri in (None, uris[1])] == [3, 3]
    bulk, client = (as_mlflow_reads_it(uri, sweep.name) for uri in uris)
    assert bulk == client
    complete, failed, stopped = (bulk[name] for name in sorted(bulk.keys() - {"tags"}))
    statuses = [run["info"]["status"] for run in (complete, failed, stopped)]
    assert statuses == ["FINISHED", "FAILED", "KILLED"]
    assert [complete["latest"][name] for name in ("val_a", "val_rd")] == ["nan", "0.0"]
    assert len(complete["history"]) > 1200
    assert len(stopped["history"]) == 6


def test_a_new_store_is_mlflows_own_whether_or_not_it_was_cached(tmp_path, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    dumps = []
    for results in (tmp_path / "first", tmp_path / "second"):
        results.mkdir()
        ensure_store(results)
        with closing(sqlite3.connect(tracking.database_path(results))) as database:
            dumps.append(list(database.iterdump()))
    assert dumps[0] == dumps[1]
    [cached] = (tmp_path / "cache/fairtune").iterdir()
    assert b"mlruns" not in cached.read_bytes()
    experiments = MlflowClient(tracking.local_uri(results)).search_experiments()
    assert [each.name for each in experiments] == ["Default"]


def test_an_experiment_deleted_in_the_ui_comes_back(results, sweep):
    folder = three_runs(results, sweep)
    tracking.Mirror(folder, None).catch_up()
    client, runs = mlflow_runs(tracking.local_uri(results), sweep.name)
    client.delete_experiment(runs[0].info.experiment_id)
    tracking.Mirror(folder, None).catch_up()
    check(results, sweep)


def test_a_new_runs_curve_is_found_without_reading_the_older_ones(results, sweep):
    [study] = sweep.studies.values()
    folder = three_runs(results, sweep)
    mirror = tracking.Mirror(folder, None)
    mirror.catch_up()
    new = made_up_row(study, 3, 0, {"alpha": 0.1}, val={"accuracy": 0.8})
    with open_writer(folder) as writer:
        writer.append([made_up_row(study, 4, 0, {"alpha": 0.1}, val={})])
        writer.append([new], [{"run_id": new.run_id, "epoch": 1, "train_loss": 0.25}])
        folder.table_path("curves").write_bytes(b"reading this would fail")
        assert mirror.write([new, new]) == 1
    _, runs = mlflow_runs(tracking.local_uri(results), sweep.name)
    assert sorted(run.data.metrics["train_loss"] for run in runs) == [0.25, 0.5, 0.5, 0.5]


@pytest.mark.parametrize(
    "uri",
    [
        "http://me:hunter%402@host",
        "https://hunter2@host",
        "mysql://host/db?password=hunter2",
        "postgresql://me:my@Hunter2@host/db",
    ],
)
def test_a_failure_is_described_without_the_uris_secret(uri):
    quoting = OSError(uri, unquote(uri), "hunter2@host" if "Hunter" in uri else "")
    assert "hunter" not in tracking.describe_failure(quoting, uri).lower()
