"""What a long sweep needs of Tune's controller, and can get only through its private names."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

_PLENTY = 10**6


class Controller(FIFOScheduler):
    """A scheduler, since that is the one part which Tune shows its controller to."""

    _tune: Any = None
    _kept: tune.PlacementGroupFactory | None = None

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._tune = tune_controller._tune_controller

    def forget(self, trial: Trial) -> None:
        """Tune keeps every trial that has ended, and walks through them all at each step."""
        self._tune._trials.remove(trial)
        for held in ("_stopped_trials", "_failed_trials", "_live_trials", "_trials_to_cache"):
            getattr(self._tune, held).discard(trial)
        if trial.local_path:
            shutil.rmtree(trial.local_path, ignore_errors=True)

    def keep_idle_workers(self, resources: tune.PlacementGroupFactory | None) -> None:
        """Tune keeps only one, and each new one spends seconds on imports."""
        if self._tune is None or resources == self._kept:
            return
        if self._kept is not None:
            self._tune._actor_cache.decrease_max(self._kept, _PLENTY)
        if resources is not None:
            self._tune._actor_cache.increase_max(resources, _PLENTY)
        self._kept = resources

    def kill_workers(self) -> None:
        """Tune's own way waits up to 15 s for a busy worker, and is skipped on Ctrl-C."""
        if self._tune is not None:
            with suppress(ray.exceptions.RayError):
                self._tune._actor_manager.cleanup()


def error_of(trial: Trial) -> str:
    """`Trial.get_error` reads a copy that exists only after Tune has saved its state."""
    return Path(trial.error_file).read_text().partition("\n")[2] if trial.error_file else ""
