"""Runs that die, hang or run out of memory, on one real Ray for the module."""

import subprocess
from pathlib import Path

import pytest
import ray

import fairtune
from fairtune.tracking import local_uri
from fairtune.tuning.ray_engine.cluster import connected
from fairtune.tuning.scheduling.dispatch import Dispatcher
from tests.helpers import assert_mirrored, sweep_in_this_process, wait_until, write_sweep

TRAINER = """
import ctypes, os, time
from pathlib import Path
import fairtune

def train(run):
    fate, attempts = run.params["fate"], Path(run.params["folder"], f"{run.id}.tries")
    with attempts.open("a") as file:
        file.write("x")
    resumed_at = epoch = int(run.checkpoint.load() or 0)
    if fate == "crashes" and not Path(run.params["folder"], "mended").exists():
        ctypes.string_at(0)
    if fate == "hangs" and not Path(run.params["folder"], "mended").exists():
        # In compiled code that holds the interpreter's lock, and is deaf to signals.
        ctypes.PyDLL(None).sigblock(-1)
        ctypes.PyDLL(None).system(b"sleep 900")
    if fate.startswith("stalls if fifth") and len(list(attempts.parent.glob("*.tries"))) == 5:
        Path(run.params["folder"], "stalled").touch()
        time.sleep(900)
    saved = []
    while fate == "is killed once" and not resumed_at:
        epoch += 1
        time.sleep(0.1)
        run.checkpoint.offer(lambda: saved.append(epoch) or str(epoch).encode())
        if saved:
            os.kill(os.getpid(), 9)
    said = fairtune.Predictions(
        label=[0, 1, 0, 1], predicted=[0, 1, 1, 1], group=[0, 0, 1, 1],
        extra={"resumed_at": resumed_at, "pid": os.getpid()},
    )
    return {"val": said, "test": said}
"""


@pytest.fixture(scope="module")
def cluster():
    """A Ray that outlasts its sweeps, as in a program that calls `ray.init` itself."""
    with connected(None) as capacity:
        yield capacity


def own_sweep(folder, **keys):
    (folder / "mine.py").write_text(TRAINER)
    own = {"trainer": "mine.py:train", "data": None, "params": {"folder": str(folder)}}
    return write_sweep(folder, **own, sampler="grid", **keys)


def test_a_crash_and_a_hang_fail_alone_and_a_killed_run_goes_on_from_its_checkpoint(
    cluster, tmp_path, capfd
):
    fates = ["hangs", "crashes", "is killed once", "lives"]
    path = own_sweep(tmp_path, space={"fate": fates}, run_timeout="6s")
    options = {"results": tmp_path / "results", "storage": tmp_path / "storage"}
    runs = fairtune.sweep(path, **options).runs
    assert runs["status"].tolist() == ["failed", "failed", "complete", "complete"]
    assert runs["error"][0] == "hung past the run_timeout of 6 s"
    assert runs["error"][1].startswith("its worker died: the process crashed")
    tries = [Path(tmp_path, f"{each}.tries") for each in runs["run_id"]]
    assert [len(each.read_text()) for each in tries] == [1, 3, 2, 1]
    assert runs["val_resumed_at"][2] > 0 == runs["val_resumed_at"][3]
    assert list((tmp_path / "storage").iterdir()) == []
    assert "raylet" not in "".join(capfd.readouterr())

    (tmp_path / "mended").touch()
    again = sweep_in_this_process(path, retry_failed=True, **options).runs
    assert set(again["status"]) == {"complete"}
    assert again["finished"][2:].tolist() == runs["finished"][2:].tolist()
    assert_mirrored(again, local_uri(tmp_path / "results"), "sweep")


def test_workers_are_reused_and_make_room_and_an_interrupt_gives_the_cluster_back(
    cluster, tmp_path, monkeypatch
):
    """A large pack takes every core, so one size must make room for the other."""
    cpus = cluster.total.cpus
    small, large = ({"cpus": each, "gpus": 0} for each in (0.5, cpus))
    studies = {
        "small": {"space": {"fate": ["stalls if fifth"]}, "resources": small},
        "large": {
            "space": {"fate": [f"stalls if fifth {n}" for n in range(4)]},
            "resources": large,
        },
    }
    tick = Dispatcher.tick

    def tick_until_stalled(dispatcher):
        tick(dispatcher)
        if (tmp_path / "stalled").exists():
            raise KeyboardInterrupt

    monkeypatch.setattr(Dispatcher, "tick", tick_until_stalled)
    with pytest.raises(KeyboardInterrupt):
        fairtune.sweep(own_sweep(tmp_path, studies=studies), results=tmp_path / "results")
    runs = fairtune.load(results=tmp_path / "results").runs
    assert runs["status"].tolist() == ["complete"] * 4
    assert runs.query("study == 'large'")["val_pid"].nunique() == 1
    wait_until(lambda: ray.available_resources().get("CPU") == cpus)
    wait_until(lambda: not ray.util.list_named_actors())


def test_a_dead_relay_stops_the_sweep_and_gives_the_cluster_back(cluster, tmp_path, monkeypatch):
    started = Dispatcher.started

    def kill_the_relay(dispatcher, assignment_id):
        started(dispatcher, assignment_id)
        [relay] = ray.util.list_named_actors()
        ray.kill(ray.get_actor(relay))

    monkeypatch.setattr(Dispatcher, "started", kill_the_relay)
    path = own_sweep(tmp_path, space={"fate": ["hangs"]})
    with pytest.raises(fairtune.FairtuneError, match=r"Tune's process ended.*to resume"):
        fairtune.sweep(path, results=tmp_path / "results")
    wait_until(lambda: ray.available_resources().get("CPU") == cluster.total.cpus)


def test_early_stopping_judges_runs_across_workers(cluster, tmp_path):
    space = {"lr": [1e-2, 3e-3, 5e-3, 1e-7, 2e-7, 3e-7], "hidden": [8, 16]}
    keys = {"params": {"epochs": 4, "alpha": 1}, "objectives": ["accuracy"], "seeds": [0, 1]}
    path = write_sweep(tmp_path, space=space, sampler="grid", early_stopping=True, **keys)
    runs = fairtune.sweep(path, results=tmp_path / "results").runs
    assert set(runs.query("param_lr < 1e-6")["status"]) == {"stopped"}
    assert "complete" in set(runs["status"])
    assert_mirrored(runs, local_uri(tmp_path / "results"), "sweep")


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=400k", "small", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_is_a_clear_error_and_the_sweep_resumes_once_there_is_room(
    tmp_path, small_disk
):
    space = {"hidden": list(range(100, 112))}
    path = write_sweep(tmp_path, params={"epochs": 1}, space=space, sampler="grid")
    with pytest.raises(fairtune.FairtuneError, match=r"the disk is full .* to resume"):
        sweep_in_this_process(path, results=small_disk)
    kept = fairtune.load(results=small_disk).runs
    assert len(kept) < 12

    subprocess.run(["mount", "-o", "remount,size=50m", small_disk], check=True)
    runs = sweep_in_this_process(path, results=small_disk).runs
    assert runs["status"].tolist() == ["complete"] * 12
    assert set(kept["finished"]) < set(runs["finished"])
    assert_mirrored(runs, local_uri(small_disk), "sweep")
