"""A worker: the Tune trial that trains one pack in each of its steps."""

import faulthandler
import gc
import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import ray
from ray import cloudpickle, tune

from fairtune.engine.messages import Event, Finished, Order, Question, Ready, Started

if TYPE_CHECKING:
    from fairtune.data.dataset import Dataset
    from fairtune.scheduling.engine import Assignment

_SECONDS_FOR_IMPORTS = 300.0


class PackTrainable(tune.Trainable):
    """Takes the driver's orders from the relay, until it is sent None."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        bundles = [{"CPU": config["cpus"], "GPU": config["gpus"]}]
        if not config["avoided_nodes"]:
            return tune.PlacementGroupFactory(bundles)
        elsewhere = {"ray.io/node-id": f"!in({','.join(config['avoided_nodes'])})"}
        return tune.PlacementGroupFactory(bundles, bundle_label_selector=[elsewhere])

    def setup(self, config: dict[str, Any]) -> None:
        self._worker: str = config["worker"]
        self._relay = ray.get_actor(config["relay"])
        self._is_new = True
        _put_libraries_first()
        here = ray.get_runtime_context()
        ready = Ready(self._worker, here.get_node_id())
        ray.get(self._relay.register.remote(ready, here.current_actor))

    def step(self) -> dict[str, Any]:
        order: Order | None = self._receive()
        if order is None:
            return {"done": True}
        assignment, data = self._prepared(order)
        self._report(Started(self._worker))
        with _killed_after(assignment.seconds_until_killed):
            result = assignment.run(data, self._judge)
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
            with _killed_after(limit), suppress(Exception):
                assignment.prepare(data)
        self._is_new = False
        return assignment, data

    def _judge(self, rung_results: Sequence[Any]) -> list[str]:
        self._report(Question(self._worker, cloudpickle.dumps(rung_results)))
        return list(self._receive())

    def _report(self, event: Event) -> None:
        ray.get(self._relay.report.remote(event))

    def _receive(self) -> Any:
        return ray.get(self._relay.receive.remote(self._worker))


def _put_libraries_first() -> None:
    """Ray puts the driver's folder first on the path, where a `profile.py` would break PyTorch."""
    libraries = (sys.prefix, sys.base_prefix)
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sys.path.sort(key=lambda folder: not (folder in given or folder.startswith(libraries)))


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


@contextmanager
def _killed_after(seconds: float | None) -> Iterator[None]:
    """End this process if the block takes longer."""
    if seconds:
        # Its thread needs no interpreter lock, so it also ends a hang in compiled code.
        faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__ or 2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
