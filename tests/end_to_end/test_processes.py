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


def test_ctrl_c_is_exit_130_keeps_finished_runs_and_the_sweep_resumes(tmp_path):
    path = write_sweep(
        tmp_path, params={"epochs": 20}, space={"hidden": {"low": 1, "high": 12}}, sampler="grid"
    )
    folder = SweepFolder(tmp_path / "results/sweep")
    # A shell's background job ignores SIGINT, and the sweep would inherit that from pytest.
    as_on_a_terminal = ["env", "--default-signal=INT", *command("sweep", path)]
    with started(as_on_a_terminal, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        wait_until(lambda: process.poll() is not None or folder.runs())
        assert folder.is_running()
        everyone = process_tree(process)
        process.send_signal(signal.SIGINT)
        message = process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert "to resume" in message
    assert "Traceback" not in message
    assert psutil.wait_procs(everyone, timeout=60)[1] == []
    kept = pd.read_parquet(folder.table_path("runs"))
    assert 0 < len(kept) < 12

    assert run_command("sweep", path, cwd=tmp_path).returncode == 0
    runs = pd.read_parquet(folder.table_path("runs"))
    assert runs["param_hidden"].tolist() == list(range(1, 13))
    assert set(kept["finished"]) < set(runs["finished"])
    assert_mirrored(runs, local_uri(tmp_path / "results"), "sweep")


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
