"""What the dispatcher and an engine share: one attempt at a pack, and the nodes to train it on."""

from dataclasses import dataclass
from typing import Protocol

from fairtune.core.tensors import Weights
from fairtune.data.dataset import Dataset
from fairtune.store.checkpoints import Storage
from fairtune.tuning.scheduling.capacity import Amount, Capacity
from fairtune.tuning.scheduling.epoch_reporter import Tell
from fairtune.tuning.scheduling.halving import Judge
from fairtune.tuning.scheduling.packs import Pack
from fairtune.tuning.scheduling.worker import PackResult, import_trainer, run_pack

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
