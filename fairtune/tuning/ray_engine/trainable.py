"""A worker: the Tune trial that trains one pack in each of its steps."""

import faulthandler
import gc
import os
import pickle
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import ray
from ray import cloudpickle, tune

from fairtune.tuning.ray_engine.messages import (
    Advanced,
    Event,
    Finished,
    Order,
    Ready,
    RungReached,
    Started,
)

if TYPE_CHECKING:
    from fairtune.data.dataset import Dataset
    from fairtune.tuning.scheduling.assignment import Assignment

_SECONDS_FOR_IMPORTS = 300.0
_LEAST_SECONDS = 0.001


class PackTrainable(tune.Trainable):
    """Takes the driver's orders from the relay, until it is sent None."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        bundles = [{"CPU": config["cpus"], "GPU": config["gpus"]}]
        # By this name the driver can free the resources, should the relay die.
        options: dict[str, Any] = {"name": f"{config['relay']}-{config['worker']}"}
        if avoided := ",".join(config["avoided_nodes"]):
            options["bundle_label_selector"] = [{"ray.io/node-id": f"!in({avoided})"}]
        return tune.PlacementGroupFactory(bundles, **options)

    def setup(self, config: dict[str, Any]) -> None:
        self._worker: str = config["worker"]
        self._relay = ray.get_actor(config["relay"])
        self._is_new = True
        if not config["gpus"]:
            # Newer releases of Ray leave every card visible to a worker that asks for none.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        _put_last_on_the_path(config["driver_folders"])
        here = ray.get_runtime_context()
        ready = Ready(self._worker, here.get_node_id())
        ray.get(self._relay.register.remote(ready, here.current_actor))

    def step(self) -> dict[str, Any]:
        order: Order | None = self._receive()
        if order is None:
            return {"done": True}
        assignment, data = self._prepared(order)
        self._report(Started(self._worker))
        with _Watchdog(assignment.seconds_until_killed) as watchdog:
            result = assignment.run(data, partial(self._judge, watchdog), self._tell)
        address = ray.util.get_node_ip_address()
        shown = None if address.startswith("127.") else address
        self._report(Finished(self._worker, cloudpickle.dumps(result), shown))
        return {"done": False}

    def _prepared(self, order: Order) -> tuple["Assignment", "Dataset"]:
        """Fetch the data and do the trainer's imports, which a run's timeout doesn't count."""
        with _making_lasting_objects(self._is_new):
            assignment: Assignment = pickle.loads(order.assignment)
            data = ray.get(order.data)
            limit = assignment.seconds_until_killed and _SECONDS_FOR_IMPORTS
            # A fault here comes up again in `run`, as the runs' error.
            with _Watchdog(limit), suppress(Exception):
                assignment.prepare(data)
        self._is_new = False
        return assignment, data

    def _judge(self, watchdog: "_Watchdog", rung_results: Sequence[Any]) -> list[str]:
        with watchdog.paused():
            self._report(RungReached(self._worker, cloudpickle.dumps(rung_results)))
            return list(self._receive())

    def _tell(self, report: object) -> None:
        self._report(Advanced(self._worker, pickle.dumps(report)))

    def _report(self, event: Event) -> None:
        ray.get(self._relay.report.remote(event))

    def _receive(self) -> Any:
        return ray.get(self._relay.receive.remote(self._worker))


def _put_last_on_the_path(folders: Sequence[str]) -> None:
    """Move the driver's folders to the path's end, or a `profile.py` there breaks PyTorch."""
    for folder in folders:
        if folder in sys.path:
            sys.path.remove(folder)
            sys.path.append(folder)


@contextmanager
def _making_lasting_objects(is_first_time: bool) -> Iterator[None]:
    """Spare a new process's imports the garbage collector, which takes a third of PyTorch's."""
    if not is_first_time:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class _Watchdog:
    """Ends this process if a block takes longer than so many seconds."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds_left = seconds
        self._since = 0.0

    def __enter__(self) -> Self:
        self._since = time.monotonic()
        if self._seconds_left is not None:
            # Its thread needs no interpreter lock, so it also ends a hang in compiled code.
            seconds = max(self._seconds_left, _LEAST_SECONDS)
            faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or 2)
        return self

    def __exit__(self, *error: object) -> None:
        faulthandler.cancel_dump_traceback_later()
        if self._seconds_left is not None:
            self._seconds_left -= time.monotonic() - self._since

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock for a block."""
        self.__exit__()
        yield
        self.__enter__()
