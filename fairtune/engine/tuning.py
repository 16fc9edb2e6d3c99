"""Running packs as Ray Tune trials. Tune places and reuses workers, and keeps no results."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from fairtune.engine.controller import Controller, error_of
from fairtune.engine.nodes import Nodes
from fairtune.engine.orders import Orders, cause_of_death
from fairtune.engine.trainable import PackTrainable
from fairtune.errors import FairtuneError, cause
from fairtune.scheduling.dispatch import Dispatcher

_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Tune's own handler would turn Ctrl-C into an ordinary, successful end.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
    # The dispatcher sets the limit, which changes with the cluster.
    "TUNE_MAX_PENDING_TRIALS_PG": str(10**6),
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _Leave(BaseException):
    """Passes through Tune without its slow tidying up. Its cause, if any, is fairtune's own."""


def run_packs(dispatcher: Dispatcher, nodes: Nodes) -> None:
    """Returns when the work is exhausted and every pack has ended."""
    orders = Orders(dispatcher, nodes)
    while not dispatcher.is_over:
        try:
            _run_experiment(orders)
        except _Leave as leaving:
            if leaving.__cause__:
                raise leaving.__cause__ from None
        except (RuntimeError, ray.exceptions.RayError) as error:
            # Tune gives up on some deaths, such as by Ray's memory monitor. A new one goes on.
            started = [trial_id for trial_id, out in dispatcher.out.items() if out.started]
            if not started:
                raise FairtuneError(f"Ray failed: {cause(error)}") from error
            for trial_id in list(dispatcher.out):
                dispatcher.lost(trial_id, cause_of_death(str(error)))
            dispatcher.tick()


def _run_experiment(orders: Orders) -> None:
    dispatcher = orders.dispatcher
    controller = Controller()  # type: ignore[no-untyped-call]
    actor_class = ray.remote(PackTrainable)
    with (
        tempfile.TemporaryDirectory(prefix="fairtune-") as scratch,
        patch.dict(os.environ, _TUNE_ENVIRONMENT),
        # To name callbacks in a usage report, Tune imports MLflow and every other integration.
        patch("ray.air._internal.usage.tag_callbacks"),
        # Tune's actors come with variables of their own, the driver's AWS keys among them. Those
        # need new processes, so the workers that have done their imports would go unused.
        patch("ray.tune.execution.class_cache._ActorClassCache.get", return_value=actor_class),
    ):
        try:
            tune.run(
                PackTrainable,
                name="fairtune",
                search_alg=_PackSearcher(orders),
                scheduler=controller,
                callbacks=[_Courier(dispatcher, controller)],
                num_samples=-1,
                reuse_actors=True,
                storage_path=scratch,
                trial_dirname_creator=lambda trial: trial.trial_id,
                verbose=0,
            )
        finally:
            controller.kill_workers()


@contextmanager
def _leaving_on_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Leave from error


class _PackSearcher(Searcher):
    def __init__(self, orders: Orders) -> None:
        super().__init__()
        self._orders = orders
        self._dispatcher = orders.dispatcher

    def suggest(self, trial_id: str) -> Any:
        dispatcher = self._dispatcher
        with _leaving_on_error():
            # With no trial to wait for, Tune would only sleep, and call nothing back.
            while (order := self._orders.next()) is None and not dispatcher.out:
                dispatcher.tick()
                if dispatcher.is_over:
                    raise _Leave
                time.sleep(0.05)
        return order and {"order": order}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Results come through `_Courier`, which can keep them out of Tune's memory."""

    def save(self, checkpoint_path: str) -> None:
        """The store holds the search's state."""


def _id(trial: Trial) -> str:
    return str(trial.config["order"].assignment.id)


class _Courier(tune.Callback):
    """Hands results over between Tune's steps, where an exception isn't blamed on a trial."""

    def __init__(self, dispatcher: Dispatcher, controller: Controller) -> None:
        self._dispatcher = dispatcher
        self._controller = controller
        self._arrived: dict[Trial, Callable[[], None]] = {}

    def on_trial_start(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        self._dispatcher.started(_id(trial))

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        pack_result = result.pop("pack_result")
        if isinstance(pack_result, str):
            self._arrived[trial] = lambda: self._dispatcher.refused(_id(trial), pack_result)
        else:
            self._arrived[trial] = lambda: self._dispatcher.finished(_id(trial), *pack_result)

    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        error = cause_of_death(error_of(trial))
        self._arrived.setdefault(trial, lambda: self._dispatcher.lost(_id(trial), error))

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        dispatcher = self._dispatcher
        with _leaving_on_error():
            while self._arrived:
                trial, deliver = self._arrived.popitem()
                deliver()
                self._controller.forget(trial)
            dispatcher.tick()
        if dispatcher.is_over:
            raise _Leave
        # An idle worker would hold what a pack of another size waits for.
        sizes = {trial.placement_group_factory for trial in trials}
        if len(sizes) > 1 or dispatcher.is_exhausted:
            self._controller.keep_idle_workers(None)
        elif sizes:
            self._controller.keep_idle_workers(sizes.pop())
