"""Sweeps that are interrupted, or that use another process's Ray cluster and MLflow server."""

import os
import secrets
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil

import fairtune
from fairtune.store.folder import SweepFolder
from fairtune.tracking import local_uri
from tests.helpers import (
    assert_mirrored,
    command,
    free_port,
    process_tree,
    run_command,
    serving_ui,
    started,
    sweep_in_this_process,
    wait_until,
    write_sweep,
)
from tests.tables import people
from tests.tuning.ray_engine.watched import left_at_exit, watched_command

HEAD = """
import sys, ray
from fairtune.tuning.ray_engine.cluster import connected
with connected(None):
    print(ray.get_runtime_context().gcs_address, flush=True)
    sys.stdin.read()
"""


STALLING = """
import os, subprocess, time
from pathlib import Path
import fairtune

def train(run):
    if run.params["n"] >= 3 and Path("stall").exists():
        # Detached twice over, as a daemon would be.
        subprocess.run("sleep 900 & echo $! > child.tmp; mv child.tmp child", shell=True,
                       start_new_session=True)
        time.sleep(900)
    said = fairtune.Predictions(label=[0, 1, 0, 1], predicted=[0, 1, 1, 1], group=[0, 0, 1, 1])
    return {"val": said, "test": said}
"""


def own_sweep(folder, name="sweep", runs=6):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(STALLING)
    own = {"trainer": "mine.py:train", "data": None, "sampler": "grid"}
    return write_sweep(folder, name, **own, space={"n": list(range(runs))})


def test_every_way_to_end_the_driver_keeps_finished_runs_and_leaves_no_process_or_thread(tmp_path):
    """Two sweeps side by side in one results folder. `test_kills` has the end by kill -9."""
    results, paths, drivers = tmp_path / "results", {}, {}
    there = ["--results", results]
    with ExitStack() as stack:
        for name in ("SIGINT", "SIGTERM"):
            paths[name] = own_sweep(tmp_path / name, name)
            (tmp_path / name / "stall").touch()
            sweep = watched_command(tmp_path / f"{name}.json", "sweep", paths[name], *there)
            # A shell's background job ignores SIGINT, and the sweep would inherit that from pytest.
            as_on_a_terminal = ["env", "--default-signal=INT", *sweep]
            launch = started(as_on_a_terminal, cwd=tmp_path / name, stderr=subprocess.PIPE)
            drivers[name] = stack.enter_context(launch)
        for name, process in drivers.items():
            folder, child = SweepFolder(results / name), tmp_path / name / "child"
            wait_until(child.exists)
            wait_until(lambda folder=folder: len(folder.runs()) == 3)
            everyone = [*process_tree(process), psutil.Process(int(child.read_text()))]
            if name == "SIGINT":
                second = run_command("sweep", paths[name], cwd=tmp_path)
                assert (second.returncode, "already running" in second.stderr) == (2, True)
                assert len(fairtune.load(name, results=results).pareto().front) == 3
            else:
                next(each for each in everyone if each.name() == "gcs_server").kill()
            process.send_signal(signal.Signals[name])
            message = process.communicate(timeout=120)[1]
            assert psutil.wait_procs(everyone, timeout=60)[1] == []
            assert "Traceback" not in message
            assert "SIGTERM received" not in message
            assert (process.returncode, "to resume" in message) == (130, True)
    assert left_at_exit(tmp_path / "SIGINT.json").threads == ["MainThread"]

    for name, path in paths.items():
        kept = SweepFolder(results / name).runs()
        assert len(kept) == 3
        (tmp_path / name / "stall").unlink()
        runs = sweep_in_this_process(path, results=results).runs
        assert runs["param_n"].tolist() == list(range(6))
        assert {run.finished for run in kept} < set(runs["finished"])
        assert_mirrored(runs, local_uri(results), name)


def test_a_sweep_joins_a_cluster_and_logs_to_a_server(tmp_path, stock_environment, proxy):
    path, notes = own_sweep(tmp_path, runs=2), tmp_path / "notes.json"
    (tmp_path / "server").mkdir()
    (tmp_path / "server/mlflow.db").touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # The head is on loopback, so the driver must not go looking for another interface.
    env = stock_environment | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    env["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    with (
        started([sys.executable, "-c", HEAD], env=env, **pipes) as head,
        serving_ui(tmp_path / "server", stock_environment) as (_, url),
    ):
        address = head.stdout.readline().strip()
        options = ["--address", address, "--tracking-uri", url]
        sweep = watched_command(notes, "sweep", path, *options)
        done = subprocess.run(
            sweep, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=400
        )
        assert done.returncode == 0, done.stderr
        assert left_at_exit(notes).threads == ["MainThread"]
        assert f"the Ray cluster at {address}" in done.stderr
        runs = fairtune.load(results=tmp_path / "results").runs
        assert runs["status"].tolist() == ["complete"] * 2
        assert_mirrored(runs, url, "sweep")
        assert not (tmp_path / "results/mlflow.db").exists()

        greedy = ["--name", "greedy", "--set", "resources.gpus=1000"]
        refused = run_command("sweep", path, *options, *greedy, cwd=tmp_path, env=env)
        assert refused.returncode == 2
        assert "resources.gpus" in refused.stderr
        assert head.poll() is None
        head.communicate(timeout=60)
    assert proxy.heard == []

    assert "wrote 2 runs" in run_command("sync", cwd=tmp_path).stdout
    assert_mirrored(runs, local_uri(tmp_path / "results"), "sweep")


def test_a_dead_head_ends_the_sweep_with_the_way_to_resume(tmp_path):
    path = own_sweep(tmp_path)
    (tmp_path / "stall").touch()
    with started(command("sweep", path), cwd=tmp_path, stderr=subprocess.PIPE) as driver:
        wait_until(lambda: len(SweepFolder(tmp_path / "results/sweep").runs()) == 3)
        next(each for each in process_tree(driver) if each.name() == "gcs_server").kill()
        last_line = driver.communicate(timeout=120)[1].splitlines()[-1]
    assert (driver.returncode, last_line.startswith("Error: the embedded Ray has died")) == (
        1,
        True,
    )
    assert len(fairtune.load(results=tmp_path / "results").runs) == 3


def test_a_dead_address_is_exit_2(cli, tmp_path):
    shown = cli("sweep", own_sweep(tmp_path), "--address", f"127.0.0.1:{free_port()}")
    assert shown.status == 2
    assert "--address: can't join" in shown.err


def test_a_bare_table_of_trees_imports_neither_ray_nor_pytorch(tmp_path):
    people(100).drop(columns="household").to_csv(tmp_path / "t.csv", index=False)
    arguments = ["sweep", "t.csv", "--label", "rich", "--sensitive", "sex", "--trials", 2]
    done = run_command(*arguments, cwd=tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, imported & {"lightgbm", "ray", "torch"}) == (0, {"lightgbm"})
