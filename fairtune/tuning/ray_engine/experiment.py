"""The Tune experiment, in the relay's process: one trial for each worker that the driver asks for.

Tune reserves each worker's resources, places and starts it, steps it, and reports its death.
"""

import logging
import os
import warnings
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from fairtune.tuning.ray_engine.messages import WorkerRequest
from fairtune.tuning.ray_engine.trainable import PackTrainable

OnEnd = Callable[[str, str | None], None]
"""Takes the worker whose trial has ended, and its error if there was one."""

_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    # The dispatcher sets the limit, which changes with the cluster.
    "TUNE_MAX_PENDING_TRIALS_PG": str(10**6),
    # Otherwise Tune would start a worker again that the driver has already replaced.
    "RAY_TRAIN_COUNT_PREEMPTION_AS_FAILURE": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
}
# Tune would copy these to every node. Each node has its own keys, or a role.
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN")


def run_experiment(
    config: dict[str, Any],
    scratch: str,
    requests: deque[WorkerRequest],
    on_end: OnEnd,
    is_closed: Callable[[], bool],
) -> None:
    """Run a trial for each request, until none is left or running, or the relay is closed.

    `config` is the part of a trial's config that all share.
    """
    _prepare_process()
    # No callback: to name one in a usage report, Tune imports MLflow and other integrations.
    tune.run(
        PackTrainable,
        name="fairtune",
        search_alg=_RequestSearcher(config, requests),
        scheduler=_EndReporter(on_end),
        stop=_StopWhen(is_closed),
        num_samples=-1,
        storage_path=scratch,
        trial_dirname_creator=lambda trial: trial.trial_id,
        raise_on_failed_trial=False,
        verbose=0,
    )


def _prepare_process() -> None:
    os.environ.update(_TUNE_ENVIRONMENT)
    for name in _KEYS:
        os.environ.pop(name, None)
    # A program that called `ray.init` itself may be shown this process's output.
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)


class _RequestSearcher(Searcher):
    """Suggests the driver's requests as trials."""

    def __init__(self, config: dict[str, Any], requests: deque[WorkerRequest]) -> None:
        super().__init__()
        self._config = config
        self._requests = requests
        self._live: set[str] = set()

    def suggest(self, trial_id: str) -> Any:
        if not self._requests:
            # With no trial to wait for, Tune would sleep a second at a time.
            return None if self._live else Searcher.FINISHED
        self._live.add(trial_id)
        return self._config | self._requests.popleft()._asdict()

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._live.discard(trial_id)

    def save(self, checkpoint_path: str) -> None:
        """Save nothing: the store holds the search's state."""


class _EndReporter(FIFOScheduler):
    """Tells which trials have ended. Unlike a searcher, a scheduler is shown their errors."""

    def __init__(self, on_end: OnEnd) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._on_end = on_end

    def on_trial_complete(self, tune_controller: Any, trial: Trial, result: Any) -> None:
        self._on_end(trial.config["worker"], None)

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        # `Trial.get_error` reads a copy that exists only after Tune has saved its state.
        report = Path(trial.error_file).read_text() if trial.error_file else ""
        self._on_end(trial.config["worker"], report.partition("\n")[2])


class _StopWhen(tune.Stopper):
    """Ends the experiment, with the trials that still wait for a node, once a condition holds."""

    def __init__(self, condition: Callable[[], bool]) -> None:
        self._condition = condition

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._condition()

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune copies its stopper when it saves its state, which nothing ever loads.
        return _StopWhen, (bool,)
