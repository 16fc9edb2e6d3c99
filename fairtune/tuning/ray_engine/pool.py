"""The driver's account of its workers: which to start, which gets which pack, and which to end."""

import pickle
from collections import Counter
from dataclasses import dataclass
from itertools import count
from typing import Protocol

from fairtune.core.errors import FairtuneError
from fairtune.tuning.ray_engine.messages import (
    Advanced,
    Died,
    Event,
    Finished,
    Ready,
    RungReached,
    Started,
    TuneFailed,
    WorkerRequest,
    cause_of_death,
)
from fairtune.tuning.scheduling.assignment import Assignment
from fairtune.tuning.scheduling.capacity import Amount
from fairtune.tuning.scheduling.dispatch import Dispatcher


class Workers(Protocol):
    """The driver's line to the workers. No call waits for an answer."""

    def add(self, request: WorkerRequest) -> None:
        """Start a worker once a node has room for it."""

    def assign(self, worker: str, assignment: Assignment) -> None:
        """Have an idle worker train a pack."""

    def answer(self, worker: str, stopped: list[str]) -> None:
        """Answer a worker's `RungReached`."""

    def retire(self, worker: str) -> None:
        """End an idle worker."""


class CheckedNodes(Protocol):
    """What the nodes' checks have found."""

    unfit: dict[str, str]

    def is_fit(self, node_id: str) -> bool:
        """Whether the node is alive and has passed its check."""


@dataclass
class _Worker:
    size: Amount
    node_id: str | None = None
    """None until its process is up."""
    assignment: Assignment | None = None


class WorkerPool:
    """Matches the dispatcher's assignments with workers, which are kept since imports are slow."""

    def __init__(self, dispatcher: Dispatcher, nodes: CheckedNodes, line: Workers) -> None:
        self._dispatcher = dispatcher
        self._nodes = nodes
        self._line = line
        self._workers: dict[str, _Worker] = {}
        self._waiting: list[Assignment] = []
        self._names = map(str, count())

    def fill(self) -> None:
        """Take the dispatcher's next assignments, and find a worker for each."""
        self._hand_out()
        while (assignment := self._dispatcher.next_assignment()) is not None:
            self._waiting.append(assignment)
            # At once, since the next may take a sampler long to choose.
            self._hand_out()
        self._retire_the_useless()
        self._start_the_missing()

    def handle(self, event: Event) -> None:
        """Pass what a worker or Tune reported on to the dispatcher."""
        if isinstance(event, TuneFailed):
            self._lose_all(event)
        elif worker := self._workers.get(event.worker):
            self._handle_from(worker, event)

    def _handle_from(self, worker: _Worker, event: Event) -> None:
        dispatcher = self._dispatcher
        match event, worker.assignment:
            case Ready(node_id=node_id), _:
                worker.node_id = node_id
            case Started(), Assignment() as assignment:
                dispatcher.started(assignment.id)
            case Advanced(_, report), Assignment() as assignment:
                dispatcher.advanced(assignment.id, pickle.loads(report))
            case RungReached(name, rung_results), _:
                self._line.answer(name, dispatcher.judge(pickle.loads(rung_results)))
            case Finished(_, result, address), Assignment() as assignment:
                worker.assignment = None
                dispatcher.finished(assignment.id, pickle.loads(result), address)
            case Died(name, error, seconds), assignment:
                del self._workers[name]
                if worker.node_id is None:
                    # A pack takes the blame, or workers that can't start would be tried for ever.
                    assignment = self._take_waiting(worker.size)
                if assignment:
                    dispatcher.lost(assignment.id, cause_of_death(error), seconds)

    def _lose_all(self, failure: TuneFailed) -> None:
        ended = [self._workers.pop(name) for name in failure.workers if name in self._workers]
        begun = [worker.assignment for worker in ended if worker.assignment]
        if not begun:
            raise FairtuneError(f"Ray failed: {failure.error.strip().splitlines()[0][:500]}")
        for assignment in begun:
            self._dispatcher.lost(assignment.id, cause_of_death(failure.error), None)

    def _hand_out(self) -> None:
        for name, worker in self._workers.items():
            if not self._waiting:
                return
            if self._is_usable(worker) and (assignment := self._take_waiting(worker.size)):
                worker.assignment = assignment
                self._line.assign(name, assignment)

    def _is_usable(self, worker: _Worker) -> bool:
        """Ray starts a worker on a new node at once, before the driver has checked that node."""
        if worker.assignment or worker.node_id is None:
            return False
        return self._nodes.is_fit(worker.node_id)

    def _take_waiting(self, size: Amount) -> Assignment | None:
        for place, assignment in enumerate(self._waiting):
            if assignment.demand == size:
                return self._waiting.pop(place)
        return None

    def _retire_the_useless(self) -> None:
        sizes = {assignment.demand for assignment in self._waiting}
        for name, worker in list(self._workers.items()):
            if worker.assignment or worker.node_id is None:
                continue
            # An idle worker would hold what a pack of another size, or another job, waits for.
            is_spare = worker.size not in sizes and (sizes or self._dispatcher.is_exhausted)
            if is_spare or worker.node_id in self._nodes.unfit:
                del self._workers[name]
                self._line.retire(name)

    def _start_the_missing(self) -> None:
        wanted = Counter(assignment.demand for assignment in self._waiting)
        coming = Counter(each.size for each in self._workers.values() if not each.assignment)
        for size in (wanted - coming).elements():
            name = next(self._names)
            self._workers[name] = _Worker(size)
            self._line.add(WorkerRequest(name, size.cpus, size.gpus, tuple(self._nodes.unfit)))
