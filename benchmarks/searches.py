"""One search under a budget of CPU time, by fairtune's own scheduling but without Ray."""

import tempfile
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import moocore
import numpy as np
import yaml

from fairtune.selection.candidates import trials_of
from fairtune.selection.fronts import own_front
from fairtune.spec.load import load_sweep
from fairtune.spec.model import StudySpec
from fairtune.store.folder import SweepFolder
from fairtune.store.writer import open_writer
from fairtune.tuning.datasets import Datasets
from fairtune.tuning.options import Launch
from fairtune.tuning.plan import make_plan
from fairtune.tuning.scheduling.capacity import Amount, Capacity
from fairtune.tuning.training import dispatching

SLOTS = 2
"""Packs out at a time, so that suggestions are as stale as on two cores."""

_datasets = Datasets(lambda finding: None)


class OneNode:
    """A cluster that never changes."""

    capacity = Capacity("this process", (Amount(SLOTS, 0),))
    losses = 0
    is_checking = False

    def look(self, now: bool = False) -> None:
        """There is nothing new to see."""


@dataclass(frozen=True)
class Curve:
    """One entry for each pack that ended."""

    cpu_seconds: list[float]
    trials: list[int]
    hypervolume: list[float]
    """On test, of the front found on val."""

    def at(self, seconds: np.ndarray) -> np.ndarray:
        ended = np.searchsorted(self.cpu_seconds, seconds, side="right")
        return np.array([0.0, *self.hypervolume])[ended]


def search(sweep: dict, width: int, budget: float = np.inf) -> Curve:
    """CPU time counts the sampler, training, validation and the store, but not loading data."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.object(StudySpec, "pack_width", lambda study, on_gpu: width),
    ):
        path, folder = Path(scratch, "search.yaml"), SweepFolder(Path(scratch, "search"))
        path.write_text(yaml.safe_dump(sweep | {"keep_models": "none"}))
        plan = make_plan(load_sweep(path), folder, retry_failed=False)
        _datasets.check(plan.sweep.studies.values())
        ends, ended_trials, out = [], [], deque()
        with open_writer(folder) as writer:
            writer.declare(plan.sweep)
            with dispatching(plan, Launch(folder.path), _datasets, writer, OneNode()) as dispatcher:
                started = time.process_time()
                while time.process_time() - started < budget:
                    # The second pack is drawn before the first one's results are in.
                    out += iter(dispatcher.next_assignment, None)
                    if not out:
                        break
                    assignment = out.popleft()
                    result = assignment.run(
                        dispatcher.dataset(assignment), dispatcher.judge, lambda report: None
                    )
                    dispatcher.finished(assignment.id, result)
                    dispatcher.tick()
                    ends.append(time.process_time() - started)
                    ended_trials.append({run.id for run in assignment.pack.runs})
        return _curve(trials_of(folder.runs(), plan.sweep.studies), ends, ended_trials)


def _curve(trials: list, ends: list[float], packs: list[set[str]]) -> Curve:
    seen, counts, volumes = set(), [], []
    for pack in packs:
        seen |= pack
        so_far = [trial for trial in trials if trial.run.run_id in seen]
        front = own_front(so_far, trials[0].study.objectives)
        on_test = np.reshape([(each.test["accuracy"], each.test["rd"]) for each in front], (-1, 2))
        counts.append(len(so_far))
        volumes.append(moocore.hypervolume(on_test, [0, 1], maximise=[True, False]) if front else 0)
    return Curve(ends, counts, volumes)
