"""Keeping a changing cluster's slots filled with packs, and telling why one gave no result."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fairtune.data.dataset import Dataset
from fairtune.data.settings import DataSettings
from fairtune.engine.capacity import Capacity
from fairtune.engine.needs import as_sent
from fairtune.engine.nodes import Nodes
from fairtune.engine.trainable import Order
from fairtune.engine.worker import PackResult
from fairtune.errors import FairtuneError
from fairtune.search.halving import Rungs, Showing
from fairtune.search.packs import Pack
from fairtune.search.retries import Setback
from fairtune.store.checkpoints import Storage
from fairtune.trainers.protocol import Failed, Weights

_DATA_SETS_KEPT = 4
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
    order: Order
    losses_before: int
    started: float | None = None
    started_in_budget: bool = False


@dataclass
class Dispatcher:
    work: Work
    nodes: Nodes
    storage: Storage | None
    wait_for_nodes: bool
    notice: Callable[[str], None]
    out: dict[str, _Out] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._in_object_store: dict[DataSettings, ray.ObjectRef[Dataset]] = {}
        self._rungs: object = None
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

    def next_order(self, trial_id: str) -> Order | None:
        capacity = self.nodes.capacity
        if capacity != self._fitted_to:
            self._fitted_to = capacity
            # An autoscaler adds nodes only for packs that are waiting.
            self._most_out = self.work.fit_to(capacity, growth=2 if self.wait_for_nodes else 1)
        if len(self.out) >= self._most_out or (pack := self.work.next_pack()) is None:
            return None
        demand = capacity.demand(pack.study)
        order = Order(
            pack,
            self._data_for(pack),
            self.work.shared_model(pack),
            replace(demand, gpus=1) if pack.needs_whole_gpu else demand,
            self.nodes.placing,
            self.storage,
            self._rungs_actor() if pack.judged else None,
        )
        self.out[trial_id] = _Out(order, self.nodes.losses)
        return order

    def start(self, trial_id: str) -> None:
        out = self.out[trial_id]
        # Ray starts a waiting pack when there is room, however late that is.
        out.started, out.started_in_budget = time.monotonic(), not self.work.is_out_of_time()
        self.work.note_start()

    def finish(self, trial_id: str, result: PackResult) -> None:
        out = self.out.pop(trial_id)
        if result.setback is None:
            self.work.finish(out.order.pack, result)
        else:
            self.nodes.look(now=True)
            self._in_doubt.append((out, result))

    def lose(self, trial_id: str, error: str) -> None:
        """The pack's process or node died."""
        out = self.out[trial_id]
        limit, timeout = out.order.seconds_until_killed, out.order.pack.study.run_timeout
        if limit and out.started and time.monotonic() - out.started >= limit:
            failure, setback = f"hung past the run_timeout of {timeout:g} s", Setback.HUNG
        else:
            failure, setback = f"its worker died: {_cause_of_death(error)}", Setback.WORKER_DIED
        self.finish(trial_id, PackResult([Failed(failure)], setback=setback))

    def tick(self) -> None:
        self.nodes.look()
        # A failure may be a new node's fault, which its check will tell.
        while self._in_doubt and not self.nodes.is_checking:
            out, result = self._in_doubt.pop(0)
            if self.nodes.losses > out.losses_before:
                result = replace(result, setback=Setback.NODE_LOST)
            self.work.finish(out.order.pack, result)
        self.work.tick()
        self._watch_waiting()

    def _watch_waiting(self) -> None:
        if not self.out or any(each.started for each in self.out.values()):
            self._last_busy, self._has_told_of_waiting = time.monotonic(), False
            return
        idle, nodes = time.monotonic() - self._last_busy, self.nodes.capacity.nodes
        demands = [each.order.demand for each in self.out.values()]
        fits = any(node.holds(demand) for node in nodes for demand in demands)
        if not self._has_told_of_waiting and (not fits or idle > _SECONDS_IDLE_BEFORE_NOTICE):
            self._has_told_of_waiting = True
            self.notice(f"waiting for a node with {demands[0]}{' free' if fits else ''}")
        if not (fits or self.wait_for_nodes) and idle > _SECONDS_WITHOUT_NODES:
            raise FairtuneError(
                f"no node has had {demands[0]} for {_SECONDS_WITHOUT_NODES // 60} minutes. "
                "Finished runs are kept; run the same command to resume, or add --wait-for-nodes"
            )

    def _data_for(self, pack: Pack) -> "ray.ObjectRef[Dataset]":
        held = self._in_object_store
        if pack.first.data not in held:
            if len(held) == _DATA_SETS_KEPT:
                del held[next(iter(held))]
            data = self.work.dataset(pack)
            held[pack.first.data] = ray.put(
                data if self.nodes.capacity.is_private else as_sent(data)
            )
        return held[pack.first.data]

    def _rungs_actor(self) -> object:
        """All packs share one, so that a run is judged against those still training too."""
        if self._rungs is None:
            here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), False)
            actor = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=3)(Rungs)
            earlier = self.work.earlier_showings()
            self._rungs = actor.options(scheduling_strategy=here).remote(earlier)
        return self._rungs


def _cause_of_death(error: str) -> str:
    """Ray's report is mostly ids, which would make equal failures look unlike."""
    if "low on memory" in error:
        return "its node ran low on memory"
    if "node" in error.lower() and ("heartbeat" in error or "node has died" in error):
        return "its node was lost"
    if "Worker unexpectedly exits" in error or "process has died" in error:
        return "the process crashed, called exit or was killed, perhaps for lack of memory"
    return error.strip().rpartition("\n")[2][:500]
