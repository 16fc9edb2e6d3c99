"""The engine that trains on threads of this process, and so has nothing to start.

It suits a trainer such as LightGBM, which releases the interpreter's lock, keeps no global state
and doesn't crash. Unlike a worker of Ray's, a thread can only be stopped between two epochs.
"""

import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue

from fairtune.core.errors import cause
from fairtune.spec.model import StudySpec
from fairtune.store.checkpoints import Storage
from fairtune.tuning.datasets import Datasets
from fairtune.tuning.scheduling.assignment import Assignment, Cluster
from fairtune.tuning.scheduling.capacity import Amount, Capacity, local_cpus
from fairtune.tuning.scheduling.dispatch import Dispatcher
from fairtune.tuning.scheduling.epoch_reporter import EpochReport
from fairtune.tuning.scheduling.halving import RungResult
from fairtune.tuning.scheduling.worker import PackResult

_SECONDS_BETWEEN_TICKS = 0.1


class InProcessEngine:
    """An `Engine` on this machine's cores. It is also its own `Cluster`, of one lasting node."""

    losses = 0
    is_checking = False

    def __init__(self) -> None:
        self.capacity = Capacity(
            "this process's threads", (Amount(local_cpus(), 0),), is_private=True
        )

    def starting(self) -> AbstractContextManager[Callable[[], Capacity]]:
        return nullcontext(lambda: self.capacity)

    def cluster(
        self,
        capacity: Capacity,
        studies: Collection[StudySpec],
        datasets: Datasets,
        storage: Storage | None,
    ) -> Cluster:
        return self

    def look(self, now: bool = False) -> None:
        pass

    def run(self, dispatcher: Dispatcher) -> None:
        _Loop(dispatcher).run()


class _Abandoned(BaseException):
    """Ends a pack whose sweep has stopped. As an `Exception` it would count as a failed run."""


class _Loop:
    """Trains a dispatcher's packs on threads, which report to it through a queue of calls."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._judging = threading.Lock()
        self._has_stopped = False
        # The dispatcher limits how many packs are out, and threads start only when needed.
        most = max(1, dispatcher.coordinator.runs_left)
        self._threads = ThreadPoolExecutor(most, "fairtune-trainer")

    def run(self) -> None:
        """Train until the dispatcher is over. However this ends, the threads end with it."""
        try:
            while not self._dispatcher.is_over:
                for assignment in iter(self._dispatcher.next_assignment, None):
                    self._start(assignment)
                if self._dispatcher.out:
                    self._make_next_call()
                self._dispatcher.tick()
        finally:
            self._has_stopped = True
            self._threads.shutdown()

    def _start(self, assignment: Assignment) -> None:
        data = self._dispatcher.dataset(assignment)
        # A fault here comes up again in `run`, as the runs' error.
        with suppress(Exception):
            assignment.prepare(data)
        self._dispatcher.started(assignment.id)
        train = partial(assignment.run, data, self._judge, partial(self._tell, assignment.id))
        self._threads.submit(copy_context().run, train).add_done_callback(
            lambda ended: self._calls.put(partial(self._report_end, assignment.id, ended))
        )

    def _make_next_call(self) -> None:
        try:
            call = self._calls.get(timeout=_SECONDS_BETWEEN_TICKS)
        except Empty:
            return
        call()

    def _report_end(self, assignment_id: str, ended: Future[PackResult]) -> None:
        if error := ended.exception():
            self._dispatcher.lost(assignment_id, cause(error))
        else:
            self._dispatcher.finished(assignment_id, ended.result())

    def _judge(self, results: Sequence[RungResult]) -> list[str]:
        with self._judging:
            return self._dispatcher.judge(results)

    def _tell(self, assignment_id: str, report: EpochReport) -> None:
        if self._has_stopped:
            raise _Abandoned
        self._calls.put(partial(self._dispatcher.advanced, assignment_id, report))
