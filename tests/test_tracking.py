import shutil
from urllib.parse import unquote

import pytest

import fairtune
from fairtune import tracking
from fairtune.spec.load import load_sweep
from fairtune.store.writer import open_writer
from tests.helpers import assert_mirrored, free_port, made_up_row, mlflow_runs, store, write_sweep


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """One MLflow store for the module, in a folder whose name a URI must escape."""
    return tmp_path_factory.mktemp("odd") / "50% of α? #1"


@pytest.fixture
def sweep(tmp_path, request):
    return load_sweep(write_sweep(tmp_path, space={"alpha": [0.1, 0.2]}), name=request.node.name)


def stored(results, sweep, **last):
    [study] = sweep.studies.values()
    rows = [
        made_up_row(study, trial, 0, {"alpha": 0.1}, val={"accuracy": 0.8, "eo": None})
        for trial in range(3)
    ]
    rows[-1] |= last
    return store(results, sweep, rows)


def check(results, sweep):
    runs = fairtune.load(sweep.name, results=results).runs
    assert_mirrored(runs, tracking.local_uri(results), sweep.name)


def test_catching_up_twice_writes_once(results, sweep):
    folder = stored(results, sweep)
    assert [tracking.Mirror(folder, None).catch_up() for _ in range(2)] == [3, 0]
    check(results, sweep)
    assert tracking.database_path(results).is_file()
    assert [path.name for path in results.parent.iterdir()] == [results.name]
    assert unquote(tracking.local_uri(results)).endswith(f"{results.name}/mlflow.db")


def test_a_run_that_a_crash_left_running_is_replaced(results, sweep):
    folder = stored(results, sweep)
    tracking.Mirror(folder, None).catch_up()
    client, runs = mlflow_runs(tracking.local_uri(results), sweep.name)
    client.update_run(runs[0].info.run_id, status="RUNNING")
    client.delete_run(runs[1].info.run_id)
    assert tracking.Mirror(folder, None).catch_up() == 2
    check(results, sweep)


def test_a_retry_replaces_the_failure(results, sweep):
    folder = stored(
        results, sweep, status="failed", error="boom", val_accuracy=None, test_accuracy=None
    )
    tracking.Mirror(folder, None).catch_up()
    with open_writer(folder) as writer:
        writer.append(
            [folder.runs()[-1] | {"status": "complete", "error": None, "finished": 1.8e9}]
        )
    assert tracking.Mirror(folder, None).catch_up() == 1
    check(results, sweep)


def test_a_deleted_sweep_leaves_no_runs_beside_its_successor(results, sweep):
    folder = stored(results, sweep)
    tracking.Mirror(folder, None).catch_up()
    shutil.rmtree(folder.path)
    tracking.Mirror(stored(results, sweep), None).catch_up()
    check(results, sweep)


def test_on_a_shared_store_other_peoples_runs_are_left_alone(results, sweep, tmp_path):
    tracking.Mirror(stored(results, sweep), None).catch_up()
    tracking.Mirror(stored(tmp_path, sweep), tracking.local_uri(results)).catch_up()
    assert len(mlflow_runs(tracking.local_uri(results), sweep.name)[1]) == 6


def test_an_unreachable_server_only_warns_and_hides_the_password(sweep, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    warnings = []
    uri = f"http://me:hunter2@127.0.0.1:{free_port()}"
    with tracking.mirroring(stored(tmp_path, sweep), uri, warnings.append) as mirror:
        mirror([])
    [warning] = warnings
    assert "fairtune sync" in warning
    assert "hunter2" not in warning
