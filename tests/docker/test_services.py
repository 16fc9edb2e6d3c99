"""The compose file's services, run natively with their own commands and health checks."""

import secrets
import shutil
import tempfile
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest

import fairtune
from tests.docker.compose_file import services_of
from tests.docker.native import NativeServices
from tests.helpers import assert_mirrored, mlflow_runs, process_tree, write_sweep

TOKEN = secrets.token_hex(32)
PASSWORD = f"p@ss/{secrets.token_hex(16)}"


@pytest.fixture
def cluster(stock_environment):
    if not shutil.which("wget"):
        pytest.skip("the health checks need wget")
    services = services_of(RAY_AUTH_TOKEN=TOKEN, POSTGRES_PASSWORD=PASSWORD)
    # Ray's sockets need a shorter path than pytest's, and PostgreSQL's user must reach it.
    with (
        tempfile.TemporaryDirectory(prefix="ft") as folder,
        NativeServices(services, Path(folder), stock_environment) as cluster,
    ):
        order = ("db", "head", "mlflow", "worker")
        assert not any(map(cluster.is_healthy, order))
        for name in order:
            cluster.start(name)
        for name in order:
            cluster.wait_until_healthy(name)
        yield cluster
        everyone = [each for root in cluster.processes.values() for each in process_tree(root)]
    left = psutil.wait_procs(everyone, timeout=5)[1]
    assert [each for each in left if each.status() != psutil.STATUS_ZOMBIE] == []


def test_a_submitted_sweep_trains_on_the_worker_and_reaches_mlflow(cluster, proxy, tmp_path):
    write_sweep(tmp_path, params={"epochs": 2}, space={"alpha": [0.5, 1]}, sampler="grid")
    tracking = ("--tracking-uri", "http://mlflow:5000")
    submit = ("ray", "job", "submit", "--address", "http://127.0.0.1:8265", "--working-dir", ".")
    sweep = ("fairtune", "sweep", "sweep.yaml", *tracking)
    doomed = cluster.run("worker", *submit, "--", *sweep, "--results", "here", cwd=tmp_path)
    assert "which Ray deletes" in " ".join(doomed.stdout.split())
    done = cluster.run("worker", *submit, "--", *sweep, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "the Ray cluster at" in done.stdout

    runs = fairtune.load(results=cluster.folder / "results").runs
    assert runs["status"].tolist() == ["complete"] * 2
    server = cluster.native("head", tracking[1])
    assert_mirrored(runs, server, "sweep")

    reported = cluster.run("head", "fairtune", "report", *tracking)
    assert "Logged to MLflow" in reported.stderr
    client, mirrored = mlflow_runs(server, "sweep")
    [holder] = [run.info for run in mirrored if "fairtune.report" in run.data.tags]
    assert holder.artifact_uri.startswith("mlflow-artifacts:")
    [kept] = (cluster.folder / "artifacts").rglob("report.html")
    assert kept.read_bytes() == (cluster.folder / "results/sweep/report.html").read_bytes()
    assert [each.path for each in client.list_artifacts(holder.run_id)] == ["report.html"]

    # Straight to the database, with its password in the URI: the same runs are there.
    database = f"postgresql+psycopg://mlflow:{quote(PASSWORD, safe='')}@db:5432/mlflow"
    synced = cluster.run("head", "fairtune", "sync", "--tracking-uri", database)
    assert "wrote 0 runs" in synced.stdout, synced.stderr

    no_token = cluster.run("head", "wget", "-O-", "http://127.0.0.1:8265/api/jobs/")
    assert "401" in no_token.stderr
    api = "http://mlflow:5000/api/2.0/mlflow/experiments/get?experiment_id=0"
    assert "403" in cluster.run("head", "wget", "-O-", "--header=Host: other.test", api).stderr

    files = [path for path in cluster.folder.rglob("*") if path.is_file()]
    for secret in (TOKEN, PASSWORD.partition("/")[2]):
        assert [path for path in files if secret.encode() in path.read_bytes()] == []
        assert secret not in str([done.stdout, reported.stderr, synced.stdout, synced.stderr])
    assert proxy.heard == []
