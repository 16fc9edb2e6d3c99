"""What scheduling asks of the engine that trains packs, and what it hands to that engine.

An engine owns the loop. It takes assignments from a `Dispatcher` while that gives any, reports
each one as started and then as finished or lost, and calls `tick` until the dispatcher `is_over`.
There are two: `ray_engine.cluster.RayEngine` and `in_process.InProcessEngine`.
"""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from fairtune.core.tensors import Weights
from fairtune.data.dataset import Dataset
from fairtune.spec.model import StudySpec
from fairtune.store.checkpoints import Storage
from fairtune.tuning.scheduling.capacity import Amount, Capacity
from fairtune.tuning.scheduling.epoch_reporter import Tell
from fairtune.tuning.scheduling.halving import Judge
from fairtune.tuning.scheduling.packs import Pack
from fairtune.tuning.scheduling.worker import PackResult, import_trainer, run_pack

if TYPE_CHECKING:
    from fairtune.tuning.datasets import Datasets
    from fairtune.tuning.scheduling.dispatch import Dispatcher

# Time for a trainer to notice its timeout itself, which spares its process.
_GRACE_SECONDS = 5.0


class Cluster(Protocol):
    """The nodes that an engine trains on, as they come and go."""

    capacity: Capacity
    losses: int
    """Counts the nodes that died or proved unfit."""

    @property
    def is_checking(self) -> bool:
        """Whether a new node's check has yet to end."""

    def look(self, now: bool = False) -> None:
        """Bring `capacity` and `losses` up to date: at intervals, or else `now`."""


class Engine(Protocol):
    """Where a sweep's packs are trained. A launch calls its methods in this order."""

    @property
    def capacity(self) -> Capacity | None:
        """What it will have, if that is known before it starts."""

    def starting(self) -> AbstractContextManager[Callable[[], Capacity]]:
        """Start it for a block. The function that this yields waits until it is ready."""

    def cluster(
        self,
        capacity: Capacity,
        studies: Collection[StudySpec],
        datasets: "Datasets",
        storage: Storage | None,
    ) -> Cluster:
        """Its nodes. Raises `InputError` if one of them can't train these studies."""

    def run(self, dispatcher: "Dispatcher") -> None:
        """Train packs until the dispatcher is over. No worker outlasts the call."""


@dataclass(frozen=True, repr=False)
class Assignment:
    """One attempt at a pack, with all that a worker needs but the data."""

    id: str
    pack: Pack
    demand: Amount
    shared: Weights | None
    storage: Storage | None

    @property
    def data_key(self) -> object:
        """Equal for assignments that train on the same data."""
        return self.pack.first.data

    @property
    def seconds_until_killed(self) -> float | None:
        """How long `run` may take before the engine ends its process."""
        timeout = self.pack.study.run_timeout
        return None if timeout is None else timeout * len(self.pack.runs) + _GRACE_SECONDS

    def prepare(self, data: Dataset) -> None:
        """Do the trainer's imports in a worker, before the assignment counts as started."""
        import_trainer(self.pack, data)

    def run(self, data: Dataset, judge: Judge, tell: Tell) -> PackResult:
        """Train the pack in a worker. `judge` and `tell` lead to the dispatcher."""
        return run_pack(self.pack, data, self.shared, self.demand, self.storage, judge, tell)
