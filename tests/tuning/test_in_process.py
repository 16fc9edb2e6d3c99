"""The engine in this process. tests/end_to_end/test_sweeps.py sets its results beside Ray's."""

import os
import signal
import threading
from contextlib import nullcontext
from unittest.mock import patch

import pytest

import fairtune
from fairtune.spec.load import load_sweep
from fairtune.trainers.trees import trainer
from fairtune.tuning import in_process
from fairtune.tuning.launch import run_sweep
from fairtune.tuning.options import Launch
from fairtune.tuning.scheduling import epoch_reporter
from tests.helpers import wait_until, write_sweep
from tests.tables import people

TABLE = {"name": "table", "path": "people.csv", "label": "rich", "sensitive": "sex"}


@pytest.fixture
def sweep(tmp_path, monkeypatch):
    """Runs a grid of trees on two cores. `meddle` is called with each job before it is trained."""
    people(100).drop(columns=["household", "claimed"]).to_csv(tmp_path / "people.csv", index=False)
    monkeypatch.setattr(in_process, "local_cpus", lambda: 2)
    for module in ("launch", "training"):
        monkeypatch.setattr(f"fairtune.tuning.{module}.mirroring", lambda *_: nullcontext(len))
    train = trainer.train

    def run(meddle=lambda job: None, **options):
        def meddled(job):
            meddle(job)
            return train(job)

        grid = {"space": {"leaves": [2, 3, 4, 5]}, "sampler": "grid", "params": {"rounds": 10}}
        path = write_sweep(tmp_path, trainer="trees", data=TABLE, adjust=False, **grid)
        threads = set(threading.enumerate())
        try:
            with patch.object(trainer, "train", meddled):
                folder = run_sweep(load_sweep(path), Launch(tmp_path, in_process=True, **options))
        finally:
            assert set(threading.enumerate()) <= threads, "a thread outlives the sweep"
        return fairtune.Results(folder).runs

    return run


def leaves_of(job):
    return job.settings[0].leaves


def test_every_core_trains(sweep):
    both = threading.Barrier(2, timeout=60)
    assert set(sweep(lambda job: both.wait())["status"]) == {"complete"}


@pytest.mark.parametrize("error", [RuntimeError("no good"), SystemExit("no good")])
def test_an_exception_fails_its_run_alone(sweep, error):
    def meddle(job):
        if leaves_of(job) == 3:
            raise error

    runs = sweep(meddle)
    assert runs["status"].tolist() == ["complete", "failed", "complete", "complete"]
    assert "no good" in runs["error"][1]
    assert set(sweep(retry_failed=True)["status"]) == {"complete"}


def test_the_time_budget_lets_begun_runs_end_and_starts_no_other(sweep):
    assert sweep(time_budget=1e-9)["status"].tolist() == ["complete"]
    assert len(sweep()) == 4


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_training_and_keeps_the_finished_runs(sweep, tmp_path, monkeypatch, number):
    monkeypatch.setattr(epoch_reporter, "_SECONDS_BETWEEN_REPORTS", 0)

    def meddle(job):
        if leaves_of(job) == 5:
            wait_until(lambda: len(fairtune.load(results=tmp_path).runs) == 3)
            os.kill(os.getpid(), number)
            wait_until(lambda: job.on_epoch(1, []))

    with pytest.raises(KeyboardInterrupt):
        sweep(meddle)
    assert fairtune.load(results=tmp_path).runs["status"].tolist() == ["complete"] * 3
    trained = []
    assert len(sweep(lambda job: trained.append(leaves_of(job)))) == 4
    assert trained == [5]


def test_an_address_chooses_ray():
    assert Launch("results", address="local", in_process=True).engine().address == "local"
