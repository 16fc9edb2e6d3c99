import shutil
from urllib.parse import unquote

import pytest

import fairtune
from fairtune import tracking
from fairtune.spec.load import load_sweep
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import key_of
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


def tagged(results, sweep, tag):
    _, runs = mlflow_runs(tracking.local_uri(results), sweep.name)
    return sorted(run.info.run_name for run in runs if run.data.tags.get(tag) == "true")


def test_the_front_tag_stays_true_as_trials_and_seeds_are_added(results, tmp_path):
    def grown(seeds):
        path = write_sweep(tmp_path, space={"alpha": [0.1, 0.2]}, studies={"it's": {}})
        return load_sweep(path, name="growing", seeds=seeds)

    def row(trial, accuracy, rd, seed=0):
        val = {"accuracy": accuracy, "rd": rd}
        return made_up_row(sweep.studies["it's"], trial, seed, {"alpha": 0.1}, val=val)

    def front():
        return [name.split()[0] for name in tagged(results, sweep, "fairtune.front")]

    sweep = grown(seeds=1)
    mirror = tracking.Mirror(store(results, sweep, [row(0, 0.8, 0.1), row(1, 0.7, 0)]), None)
    mirror.catch_up()
    assert front() == ["it's-0-seed0", "it's-1-seed0"]
    store(results, sweep, [row(2, 0.9, 0.1)])
    mirror.write([row(2, 0.9, 0.1)])
    assert front() == ["it's-1-seed0", "it's-2-seed0"]
    sweep = grown(seeds=2)
    tracking.Mirror(store(results, sweep, [row(0, 0.8, 0.1, seed=1)]), None).catch_up()
    assert front() == ["it's-0-seed0", "it's-0-seed1"]


def test_a_run_is_named_by_its_swept_settings_and_lacks_those_with_no_effect(results, tmp_path):
    sweep = load_sweep(write_sweep(tmp_path, space={"alpha": [0.1, 0.2]}), name="named")
    tracking.Mirror(stored(results, sweep, **{"val_rd_a=[b]": 0.5}), None).catch_up()
    _, runs = mlflow_runs(tracking.local_uri(results), sweep.name)
    [run] = [each for each in runs if each.info.run_name == "named-2-seed0 alpha=0.1"]
    assert run.data.metrics["val_rd_a__b_"] == 0.5
    assert {"alpha", "lr", "data.bag_size"} <= run.data.params.keys()
    assert not {"lambda", "attention_hidden"} & run.data.params.keys()


def test_the_report_goes_with_one_run_and_a_copys_stays_in_the_copy(results, sweep, tmp_path):
    folder = stored(results, sweep)
    page, keys = tmp_path / "report.html", list(map(key_of, folder.runs()))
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


@pytest.mark.parametrize(
    "uri", ["http://me:hunter%402@host", "https://hunter2@host", "mysql://host/db?password=hunter2"]
)
def test_a_failure_is_described_without_the_uris_secret(uri):
    assert "hunter" not in tracking.describe_failure(OSError(uri, unquote(uri)), uri)


def test_an_unreachable_server_only_warns_and_hides_the_password(sweep, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    warnings = []
    uri = f"http://me:hunter2@127.0.0.1:{free_port()}"
    with tracking.mirroring(stored(tmp_path, sweep), uri, warnings.append) as mirror:
        mirror([])
    [warning] = warnings
    assert "fairtune sync" in warning
    assert "hunter2" not in warning
