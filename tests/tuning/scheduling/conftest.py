import threading
from functools import cache
from unittest.mock import patch

import pytest

from fairtune.data.settings import DataSettings
from fairtune.spec.load import load_sweep
from fairtune.store.checkpoints import Storage
from fairtune.store.folder import SweepFolder
from fairtune.store.writer import SweepWriter, open_writer
from fairtune.trainers.registry import BUILT_IN
from fairtune.tuning.datasets import Datasets
from fairtune.tuning.options import Launch
from fairtune.tuning.plan import make_plan
from fairtune.tuning.training import dispatching
from tests.fake_engine import FakeEngine
from tests.helpers import write_sweep
from tests.tables import people, table_data
from tests.tuning.scheduling import toy


class ToySweep:
    """A sweep of the toy trainer. Calling it runs or resumes it, and returns its stored runs."""

    def __init__(self, path, table):
        self.folder = SweepFolder(path / "toy")
        self.storage = Storage(str(path), "checkpoints")
        self.appended = []
        """The key of every run that was ever written."""
        self.findings = []
        """All that scheduling has told the user."""
        self._table = table

    def __call__(self, engine=None, *, runs=8, keys=(), mirror=lambda runs: None, **options):
        engine = engine or FakeEngine()
        defaults = {
            "trainer": "toy",
            "data": table_data(self._table, path=str(self._table)),
            "space": {"quality": [round(0.5 + n / 32, 5) for n in range(runs)]},
            "sampler": "grid",
            "objectives": ["accuracy"],
        }
        path = write_sweep(self.folder.path.parent, "toy", **defaults | dict(keys))
        launch = Launch(path.parent, **options)
        plan = make_plan(load_sweep(path), self.folder, launch.retry_failed)
        append, threads = SweepWriter.append, set(threading.enumerate())

        def noting(writer, runs, *others):
            append(writer, runs, *others)
            self.appended += [run.key for run in runs]

        tell = self.findings.append
        try:
            with (
                open_writer(self.folder) as writer,
                patch.object(SweepWriter, "append", noting),
                patch("fairtune.tuning.training.notice", tell),
            ):
                writer.declare(plan.sweep)
                parts = Datasets(tell), writer, engine, mirror, self.storage, engine.clock
                with dispatching(plan, launch, *parts) as dispatcher:
                    engine.run(dispatcher)
        finally:
            assert set(threading.enumerate()) <= threads, "a thread outlives the sweep"
        return self.folder.runs()

    def facts_of(self, code):
        return [each.facts for each in self.findings if each.code == code]


@pytest.fixture(scope="module")
def new_sweep(tmp_path_factory):
    table = tmp_path_factory.mktemp("table") / "people.csv"
    people().to_csv(table, index=False)
    # Reading the table anew would be most of a toy sweep's time.
    with (
        patch.dict(BUILT_IN, toy=toy.TOY),
        patch.object(DataSettings, "load", cache(DataSettings.load)),
    ):
        yield lambda: ToySweep(tmp_path_factory.mktemp("results"), table)


@pytest.fixture
def sweep(new_sweep):
    return new_sweep()


@pytest.fixture
def trainer(monkeypatch):
    """Replaces the toy's `train` with a function of the job and of the outcomes that it gives."""
    train = toy.train
    return lambda meddle: monkeypatch.setattr(toy, "train", lambda job: meddle(job, train(job)))
