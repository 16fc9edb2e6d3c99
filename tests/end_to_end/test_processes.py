"""Sweeps that are interrupted, or that use another process's Ray cluster and MLflow server."""

import secrets
import signal
import subprocess
import sys

import pandas as pd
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
    wait_until,
    write_sweep,
)

HEAD = """
import sys, ray
from fairtune.engine.cluster import connected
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


ENDINGS = [(signal.SIGINT, False), (signal.SIGTERM, True), (signal.SIGKILL, False)]


def test_every_way_to_end_the_driver_keeps_finished_runs_and_leaves_no_process(tmp_path):
    (tmp_path / "mine.py").write_text(STALLING)
    (tmp_path / "stall").touch()
    own = {"trainer": "mine.py:train", "data": None, "sampler": "grid"}
    path = write_sweep(tmp_path, **own, space={"n": list(range(6))})
    folder, child = SweepFolder(tmp_path / "results/sweep"), tmp_path / "child"
    # A shell's background job ignores SIGINT, and the sweep would inherit that from pytest.
    as_on_a_terminal = ["env", "--default-signal=INT", *command("sweep", path)]
    for ending, is_headless in ENDINGS:
        child.unlink(missing_ok=True)
        with started(as_on_a_terminal, cwd=tmp_path, stderr=subprocess.PIPE) as process:
            wait_until(lambda: child.exists() and len(folder.runs()) == 3)
            everyone = [*process_tree(process), psutil.Process(int(child.read_text()))]
            if ending == signal.SIGINT:
                second = run_command("sweep", path, cwd=tmp_path)
                assert (second.returncode, "already running" in second.stderr) == (2, True)
                assert len(fairtune.load(results=tmp_path / "results").pareto().front) == 3
            if is_headless:
                next(each for each in everyone if each.name() == "gcs_server").kill()
            process.send_signal(ending)
            message = process.communicate(timeout=120)[1]
        assert psutil.wait_procs(everyone, timeout=60)[1] == []
        assert "Traceback" not in message
        assert "SIGTERM received" not in message
        if ending != signal.SIGKILL:
            assert (process.returncode, "to resume" in message) == (130, True)
    kept = pd.read_parquet(folder.table_path("runs"))
    assert len(kept) == 3

    (tmp_path / "stall").unlink()
    other = command("sweep", path, "--name", "other")
    with started(other, cwd=tmp_path, stdout=subprocess.DEVNULL) as beside:
        assert run_command("sweep", path, cwd=tmp_path).returncode == 0
        assert beside.wait(timeout=400) == 0
    for name in ("other", "sweep"):
        runs = pd.read_parquet(tmp_path / "results" / name / "runs.parquet")
        assert runs["param_n"].tolist() == list(range(6))
        assert_mirrored(runs, local_uri(tmp_path / "results"), name)
    assert set(kept["finished"]) < set(runs["finished"])


def test_a_sweep_joins_a_cluster_and_logs_to_a_server(tmp_path, stock_environment, proxy):
    path = write_sweep(tmp_path, params={"epochs": 2}, space={"alpha": [0.5, 1]}, sampler="grid")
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
        done = run_command("sweep", path, *options, cwd=tmp_path, env=env)
        assert done.returncode == 0, done.stderr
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


def test_a_dead_address_is_exit_2(cli):
    shown = cli("sweep", "fmil-adult", "--address", f"127.0.0.1:{free_port()}")
    assert shown.status == 2
    assert "--address: can't join" in shown.err
