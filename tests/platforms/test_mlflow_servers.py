"""Mirroring to MLflow's servers as teams run them. tests/docker has one on PostgreSQL."""

import os
import secrets
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import fairtune
from fairtune import tracking
from fairtune.tracking.local_store import ensure_store
from tests.helpers import (
    assert_mirrored,
    free_port,
    mlflow_runs,
    process_tree,
    run_command,
    started,
    sweep_in_this_process,
    wait_until,
    write_sweep,
)

PROGRAMS = Path(sys.executable).parent
QUICK = {"params": {"epochs": 2}, "space": {"alpha": [0.5, 0.7, 1]}, "sampler": "grid"}


@contextmanager
def serving(folder, programs, *options, **variables):
    port = free_port()
    folder.mkdir()
    command = [programs / "mlflow", "server", f"--port={port}", "--workers=1", *options]
    command.append(f"--backend-store-uri={tracking.local_uri(folder)}")
    if programs == PROGRAMS:
        ensure_store(folder)

    def answers():
        assert server.poll() is None, (folder / "log").read_text()
        with suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5)

    env = os.environ | variables | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    with (
        (folder / "log").open("w") as log,
        started(command, cwd=folder, env=env, stdout=log, stderr=log) as server,
    ):
        wait_until(answers)
        yield server, f"http://127.0.0.1:{port}"


def swept(folder, **options):
    return sweep_in_this_process(write_sweep(folder, **QUICK), results="results", **options)


def check_use(cli, found, url):
    """The report and a model are logged, and a rename and a deletion are respected."""
    assert_mirrored(found.runs, url, "sweep")
    assert "Logged to MLflow" in cli("report", "--tracking-uri", url).err
    client, runs = mlflow_runs(url, "sweep")
    [holder] = [run.info for run in runs if "fairtune.report" in run.data.tags]
    assert [each.path for each in client.list_artifacts(holder.run_id)] == ["report.html"]
    shown = cli("export", "--run", holder.run_id, "--to", "model", "--tracking-uri", url)
    assert f"{url}/#/experiments/{holder.experiment_id}/runs/{holder.run_id}" in shown.err
    [logged] = client.search_logged_models([holder.experiment_id])
    assert f"Logged to MLflow as {logged.model_uri}" in shown.err
    client.rename_experiment(holder.experiment_id, "renamed")
    client.delete_run(holder.run_id)
    assert "wrote 0 runs" in cli("sync", "--tracking-uri", url).out
    client.restore_run(holder.run_id)
    assert_mirrored(found.runs, url, "renamed")


def test_a_server_with_a_sign_in(tmp_path, cli, monkeypatch, capsys):
    pytest.importorskip("flask_wtf", reason="needs mlflow[auth]")
    password = secrets.token_hex(12)
    (settings := tmp_path / "auth.ini").write_text(
        "[mlflow]\ndefault_permission = NO_PERMISSIONS\n"
        f"database_uri = sqlite:///{tmp_path}/auth.db\n"
        f"admin_username = admin\nadmin_password = {password}\n"
        "authorization_function = mlflow.server.auth:authenticate_request_basic_auth\n"
    )
    variables = {
        "MLFLOW_AUTH_CONFIG_PATH": str(settings),
        "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(16),
    }
    with serving(tmp_path / "server", PROGRAMS, "--app-name=basic-auth", **variables) as (_, url):
        found = swept(tmp_path, tracking_uri=url)
        assert "MLflow is behind" in capsys.readouterr().err
        refused = cli("sync", "--tracking-uri", url)
        assert (refused.status, "401" in refused.err) == (1, True)
        monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "admin")
        monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", password)
        found = swept(tmp_path, tracking_uri=url, seeds=2)
        check_use(cli, found, url)
    files = [path for path in found.path.rglob("*") if path.is_file()]
    assert [path for path in files if password.encode() in path.read_bytes()] == []


def test_the_oldest_server(tmp_path, cli, oldest):
    with serving(tmp_path / "server", oldest) as (_, url):
        check_use(cli, swept(tmp_path, tracking_uri=url), url)


def test_a_server_that_hangs_holds_up_no_sweep(tmp_path, cli, capsys):
    with serving(tmp_path / "server", PROGRAMS) as (server, url):
        everyone = process_tree(server)
        for process in everyone:
            process.send_signal(signal.SIGSTOP)
        found = swept(tmp_path, tracking_uri=url)
        assert "doesn't answer" in capsys.readouterr().err
        for process in everyone:
            process.send_signal(signal.SIGCONT)
        assert "wrote 3 runs" in cli("sync", "--tracking-uri", url).out
        assert_mirrored(found.runs, url, "sweep")


def test_a_local_store_is_upgraded_with_mlflow_and_never_spoilt_by_an_older(tmp_path, cli, oldest):
    found = swept(tmp_path, mlflow=False)

    def with_the_oldest(*arguments):
        return subprocess.run([oldest / "fairtune", *arguments], capture_output=True, text=True)

    assert "wrote 3 runs" in with_the_oldest("sync").stdout
    assert "Logged to MLflow" in run_command("report", cwd=tmp_path).stderr
    assert_mirrored(found.runs, tracking.local_uri(found.path.parent), "sweep")

    refused = with_the_oldest("ui", "--port", str(free_port()))
    assert (refused.returncode, "a newer one wrote it" in refused.stderr) == (1, True)
    assert "wrote 0 runs" in with_the_oldest("sync").stdout
    assert_mirrored(fairtune.load().runs, tracking.local_uri(found.path.parent), "sweep")
