"""The driver's loop: it trains a dispatcher's packs on Tune's workers."""

import sys
import threading
from contextlib import redirect_stdout
from typing import Any, TextIO

import ray
from ray import cloudpickle

from fairtune.data.dataset import Dataset
from fairtune.tuning.ray_engine.messages import Order, WorkerRequest
from fairtune.tuning.ray_engine.needs import as_sent
from fairtune.tuning.ray_engine.nodes import Nodes
from fairtune.tuning.ray_engine.pool import WorkerPool
from fairtune.tuning.ray_engine.relay import running_relay
from fairtune.tuning.scheduling.assignment import Assignment
from fairtune.tuning.scheduling.dispatch import Dispatcher

_SECONDS_BETWEEN_TICKS = 0.1
_DATA_SETS_KEPT = 4


def run_packs(dispatcher: Dispatcher, nodes: Nodes) -> None:
    """Train packs until the dispatcher is over. However this ends, the workers end with it."""
    with redirect_stdout(_WithoutRaysReports(sys.stdout)), running_relay() as relay:
        pool = WorkerPool(dispatcher, nodes, _Line(relay, dispatcher, nodes.capacity.is_private))
        events = relay.events.remote()
        while not dispatcher.is_over:
            pool.fill()
            if ray.wait([events], timeout=_SECONDS_BETWEEN_TICKS)[0]:
                arrived, events = ray.get(events), relay.events.remote()
                for event in arrived:
                    pool.handle(event)
            dispatcher.tick()


class _Line:
    """The pool's `Workers`, reached through the relay. Each data set is put into Ray once."""

    def __init__(self, relay: Any, dispatcher: Dispatcher, is_private: bool) -> None:
        self._relay = relay
        self._dispatcher = dispatcher
        self._is_private = is_private
        self._in_object_store: dict[object, ray.ObjectRef[Dataset]] = {}

    def add(self, request: WorkerRequest) -> None:
        self._relay.add_worker.remote(request)

    def assign(self, worker: str, assignment: Assignment) -> None:
        order = Order(cloudpickle.dumps(assignment), self._data_for(assignment))
        self._relay.send.remote(worker, order)

    def answer(self, worker: str, stopped: list[str]) -> None:
        self._relay.send.remote(worker, stopped)

    def retire(self, worker: str) -> None:
        self._relay.send.remote(worker, None)

    def _data_for(self, assignment: Assignment) -> "ray.ObjectRef[Dataset]":
        held, key = self._in_object_store, assignment.data_key
        if key not in held:
            if len(held) == _DATA_SETS_KEPT:
                del held[next(iter(held))]
            data = self._dispatcher.dataset(assignment)
            held[key] = ray.put(data if self._is_private else as_sent(data))
        return held[key]


class _WithoutRaysReports:
    """Standard output, less Ray's own account of a lost worker or node, which it has no switch for.

    A thread of Ray's prints that account, and it would land amid the results.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if threading.current_thread().name == "ray_listen_error_messages":
            return len(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
