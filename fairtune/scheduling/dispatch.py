"""Keeping a changing cluster's slots filled with packs, and telling why one gave no result."""

import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from fairtune.data.dataset import Dataset
from fairtune.errors import FairtuneError
from fairtune.scheduling.capacity import Capacity
from fairtune.scheduling.engine import Assignment, Cluster
from fairtune.scheduling.halving import Rungs, Showing
from fairtune.scheduling.packs import Pack
from fairtune.scheduling.retries import Setback
from fairtune.scheduling.worker import PackResult
from fairtune.store.checkpoints import Storage
from fairtune.trainers.protocol import Failed, Weights

_SECONDS_IDLE_BEFORE_NOTICE = 60
_SECONDS_WITHOUT_NODES = 600


class Work(Protocol):
    """Where packs come from and results go."""

    def fit_to(self, capacity: Capacity, growth: int) -> int:
        """Returns how many packs may be out: `growth` times the slots."""

    def next_pack(self) -> Pack | None:
        """None when nothing can start until a running pack ends."""

    def note_start(self) -> None:
        """A pack has its worker. The first to get one starts the time budget."""

    def is_exhausted(self) -> bool:
        """Whether no pack will come, unless a running one is lost."""

    def is_out_of_time(self) -> bool: ...

    def dataset(self, pack: Pack) -> Dataset: ...

    def shared_model(self, pack: Pack) -> Weights | None: ...

    def earlier_showings(self) -> list[Showing]: ...

    def finish(self, pack: Pack, result: PackResult) -> None: ...

    def tick(self) -> None:
        """Called many times a second. It may raise to end the sweep."""


@dataclass
class _Out:
    assignment: Assignment
    losses_before: int
    started: float | None = None
    started_in_budget: bool = False


@dataclass
class Dispatcher:
    """What an engine takes its work from and reports to, from one thread at a time."""

    work: Work
    nodes: Cluster
    storage: Storage | None
    wait_for_nodes: bool
    notice: Callable[[str], None]
    out: dict[str, _Out] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._rungs = Rungs(self.work.earlier_showings())
        self._in_doubt: list[tuple[_Out, PackResult]] = []
        self._fitted_to: Capacity | None = None
        self._most_out = 0
        self._last_busy = time.monotonic()
        self._has_told_of_waiting = False

    @property
    def is_over(self) -> bool:
        if self.work.is_out_of_time():
            awaited = any(each.started_in_budget for each in self.out.values())
            return not (self._in_doubt or awaited)
        return not (self.out or self._in_doubt) and self.work.is_exhausted()

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._in_doubt)

    @property
    def is_exhausted(self) -> bool:
        """Whether no assignment will come, unless one that is out fails."""
        return self.work.is_exhausted()

    def next_assignment(self) -> Assignment | None:
        """A pack to train, or None while the slots are full or nothing can start."""
        capacity = self.nodes.capacity
        if capacity != self._fitted_to:
            self._fitted_to = capacity
            # An autoscaler adds nodes only for packs that are waiting.
            self._most_out = self.work.fit_to(capacity, growth=2 if self.wait_for_nodes else 1)
        if len(self.out) >= self._most_out or (pack := self.work.next_pack()) is None:
            return None
        demand = capacity.demand(pack.study)
        assignment = Assignment(
            uuid.uuid4().hex[:16],
            pack,
            replace(demand, gpus=1) if pack.needs_whole_gpu else demand,
            self.work.shared_model(pack),
            self.storage,
        )
        self.out[assignment.id] = _Out(assignment, self.nodes.losses)
        return assignment

    def dataset(self, assignment: Assignment) -> Dataset:
        """The data that an assignment trains on."""
        return self.work.dataset(assignment.pack)

    def judge(self, results: Sequence[Showing]) -> list[str]:
        """The ids of the runs that early stopping ends, given what `Assignment.run` reported."""
        return self._rungs.losers(results)

    def started(self, assignment_id: str) -> None:
        """Note that a worker has begun the assignment."""
        out = self.out[assignment_id]
        # Ray starts a waiting pack when there is room, however late that is.
        out.started, out.started_in_budget = time.monotonic(), not self.work.is_out_of_time()
        self.work.note_start()

    def finished(self, assignment_id: str, result: PackResult, address: str | None = None) -> None:
        """Take what `Assignment.run` returned. `address` is the node's, on a cluster."""
        if address:
            result = replace(result, node=f"{result.node}/{address}")
        out = self.out.pop(assignment_id)
        if result.setback is None:
            self.work.finish(out.assignment.pack, result)
        else:
            self.nodes.look(now=True)
            self._in_doubt.append((out, result))

    def refused(self, assignment_id: str, lack: str) -> None:
        """Note that the assignment reached a node that lacks something, and never began."""
        self.finished(assignment_id, PackResult([Failed(lack)], setback=Setback.NODE_LOST))

    def lost(self, assignment_id: str, cause: str) -> None:
        """Note that the assignment's process or node died. `cause` holds no ids."""
        out = self.out[assignment_id]
        limit, timeout = out.assignment.seconds_until_killed, out.assignment.pack.study.run_timeout
        if limit and out.started and time.monotonic() - out.started >= limit:
            failure, setback = f"hung past the run_timeout of {timeout:g} s", Setback.HUNG
        else:
            failure, setback = f"its worker died: {cause}", Setback.WORKER_DIED
        self.finished(assignment_id, PackResult([Failed(failure)], setback=setback))

    def tick(self) -> None:
        """Do what is due. It is called many times a second, and may raise to end the sweep."""
        self.nodes.look()
        # A failure may be a new node's fault, which its check will tell.
        while self._in_doubt and not self.nodes.is_checking:
            out, result = self._in_doubt.pop(0)
            if self.nodes.losses > out.losses_before:
                result = replace(result, setback=Setback.NODE_LOST)
            self.work.finish(out.assignment.pack, result)
        self.work.tick()
        self._watch_waiting()

    def _watch_waiting(self) -> None:
        if not self.out or any(each.started for each in self.out.values()):
            self._last_busy, self._has_told_of_waiting = time.monotonic(), False
            return
        idle, nodes = time.monotonic() - self._last_busy, self.nodes.capacity.nodes
        demands = [each.assignment.demand for each in self.out.values()]
        fits = any(node.holds(demand) for node in nodes for demand in demands)
        if not self._has_told_of_waiting and (not fits or idle > _SECONDS_IDLE_BEFORE_NOTICE):
            self._has_told_of_waiting = True
            self.notice(f"waiting for a node with {demands[0]}{' free' if fits else ''}")
        if not (fits or self.wait_for_nodes) and idle > _SECONDS_WITHOUT_NODES:
            raise FairtuneError(
                f"no node has had {demands[0]} for {_SECONDS_WITHOUT_NODES // 60} minutes. "
                "Finished runs are kept; run the same command to resume, or add --wait-for-nodes"
            )
