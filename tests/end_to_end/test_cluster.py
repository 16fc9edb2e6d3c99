"""A sweep on hosts that share nothing with the driver but a folder for checkpoints."""

import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import save_file

import fairtune
from fairtune.model.images.networks import weights_of
from fairtune.tracking import local_uri
from fairtune.trainers.images.building import blank_network
from fairtune.trainers.images.settings import BaddSettings
from tests.helpers import assert_mirrored, started, wait_until, write_sweep
from tests.hosts import network, why_no_hosts
from tests.tuning.ray_engine.watched import left_at_exit, watched_command

RAY = Path(sys.executable).with_name("ray")
PACKAGE = Path(fairtune.__file__).parent

TRAINER = """
import os, socket, time
from pathlib import Path
import fairtune

def train(run):
    signs, resumed_at = Path(run.params["signs"]), int(run.checkpoint.load() or 0)
    epoch, saved = resumed_at, []
    while not (signs / "finish").exists():
        epoch += 1
        time.sleep(0.1)
        run.checkpoint.offer(lambda: saved.append(epoch) or str(epoch).encode())
        if "cards" in run.params:
            break
        if saved:
            (signs / socket.gethostname()).write_text(run.id)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == run.params.get("cards", "0")
    assert "AWS_SECRET_ACCESS_KEY" not in os.environ
    said = {name: run.data[name].y for name in ("val", "test")}
    extra = {"resumed_at": resumed_at}
    return {name: fairtune.Predictions(predicted=y, extra=extra) for name, y in said.items()}
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if reason := why_no_hosts():
        pytest.skip(f"can't make network namespaces: {reason}")
    project, shared, home = map(tmp_path_factory.mktemp, ["project", "shared", "home"])
    # Without this file, Ray's head asks where in the cloud it runs.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with (
        # Short, since Ray's sockets lie in it.
        tempfile.TemporaryDirectory(prefix="t") as scratch,
        network("laptop", "head", "one", "two", "stranger") as (laptop, head, *workers),
    ):
        env = os.environ | {
            "HOME": str(home),
            "TMPDIR": scratch,
            "RAY_TMPDIR": scratch,
            "FAIRTUNE_CACHE": f"{scratch}/cache",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_health_check_period_ms": "500",
            "RAY_worker_niceness": "0",
            "RAY_enable_metrics_collection": "0",
            "RAY_task_events_report_interval_ms": "0",
        }
        env.pop("AWS_SECRET_ACCESS_KEY", None)
        laptop.hide(scratch)
        for host in (head, *workers):
            host.hide(scratch, "/dev/shm", project, PACKAGE)
        workers[-1].hide(shared)

        def start_ray(host, *options):
            small = ["--object-store-memory=200000000", "--include-log-monitor=false"]
            host.run(RAY, "start", f"--node-ip-address={host.ip}", *small, *options, env=env)

        start_ray(head, "--head", "--num-cpus=0", "--num-gpus=0", "--include-dashboard=false")
        address = f"{head.ip}:6379"
        yield SimpleNamespace(
            project=project,
            shared=shared,
            workers=workers,
            join=lambda host: start_ray(host, "--address", address, "--num-cpus=1", "--num-gpus=1"),
            sweep=lambda *arguments, **options: started(
                laptop.command(*watched_command("notes.json", "sweep", *arguments), cwd=project),
                env=env | {"RAY_ADDRESS": address, "AWS_SECRET_ACCESS_KEY": "the driver's own"},
                **options,
            ),
        )


def write_images(folder):
    rng, rows = np.random.default_rng(0), []
    for number in range(80):
        Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(
            folder / f"{number}.png"
        )
        rows.append({"file": f"{number}.png", "label": number % 2, "bias": number // 2 % 2})
    pd.DataFrame(rows).to_csv(folder / "images.csv", index=False)
    columns = {"file": "file", "label": "label", "bias": "bias"}
    return {"name": "images", "path": "images.csv", "size": 16, **columns}


def write_weights(folder):
    """Where no node can see them."""
    network = blank_network(BaddSettings(), 16, classes=2)
    save_file(weights_of(network), folder / "start.safetensors")
    return {"pretrained": True, "backbone_weights": "start.safetensors"}


def test_nodes_that_come_and_go_leave_every_run_complete_exactly_once(cluster):
    project, signs = cluster.project, cluster.shared
    one, two, stranger = cluster.workers
    (project / "mine.py").write_text(TRAINER)
    adult = {"name": "adult", "bags": "random"}
    studies = {
        "own": {
            "trainer": "mine.py:train",
            "data": adult,
            "params": {"signs": str(signs)},
            "space": {"n": [0, 1, 2, 3, 4, 5]},
            "resources": {"gpus": 1},
        },
        "no-gpu": {
            "trainer": "mine.py:train",
            "data": adult,
            "params": {"signs": str(signs), "cards": ""},
            "resources": {"gpus": 0},
        },
        "fmil": {"data": adult, "params": {"epochs": 1}, "resources": {"gpus": 1}},
        "badd": {
            "trainer": "badd",
            "data": write_images(project),
            "params": {"epochs": 1, "bias_steps": 1, **write_weights(project)},
            "objectives": ["accuracy"],
            "resources": {"gpus": 1},
        },
    }
    path = write_sweep(project, data=None, sampler="grid", studies=studies)
    options, log = [path, "--storage", signs / "storage"], project / "log"

    def has_said(words):
        assert sweep.poll() is None, log.read_text()
        return words in log.read_text()

    with log.open("w") as file, cluster.sweep(*options, "--wait-for-nodes", stderr=file) as sweep:
        wait_until(lambda: has_said("waiting for a node with 1 CPU and 1 GPU"))
        for host in cluster.workers[:2]:
            cluster.join(host)
        wait_until(lambda: has_said("") and (signs / "one").exists() and (signs / "two").exists())
        cluster.join(stranger)
        wait_until(lambda: has_said(f"stranger/{stranger.ip} can't run this sweep: --storage"))
        victim = (signs / "two").read_text()
        two.pull_the_plug()
        (signs / "finish").touch()
        assert sweep.wait(timeout=100) == 0, log.read_text()
    assert f"node two/{two.ip} is lost" in log.read_text()
    assert "Traceback" not in log.read_text()
    left = left_at_exit(project / "notes.json")
    assert "fairtune.tuning.ray_engine.joining" in left.modules
    assert "fairtune.tuning.ray_engine.private_ray" not in left.modules
    assert left.threads == ["MainThread"]

    found = fairtune.load(results=project / "results")
    runs = pd.read_parquet(found.path / "runs.parquet").set_index("run_id", drop=False)
    assert runs["status"].tolist() == ["complete"] * 9
    assert runs.index.is_unique
    assert_mirrored(runs, local_uri(project / "results"), "sweep")
    assert runs["node"][victim] == f"one/{one.ip}"
    assert runs["val_resumed_at"][victim] > 0
    assert set(runs.query("study == 'own'")["device"]) == {"cuda"}
    built_in = runs.query("study in ['fmil', 'badd']").index
    assert {path.stem for path in (found.path / "models").iterdir()} == set(built_in)

    again = ["--name", "again", "--study", "own"]
    with cluster.sweep(*options, *again, stderr=subprocess.PIPE) as refused:
        assert "stranger/10.77.0.6 can't run this sweep" in refused.communicate(timeout=200)[1]
    assert refused.returncode == 2
