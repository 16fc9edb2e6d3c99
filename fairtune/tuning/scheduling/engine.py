"""What scheduling asks of the engine that trains packs.

An engine owns the loop. It takes assignments from a `Dispatcher` while that gives any, reports
each one as started and then as finished or lost, and calls `tick` until the dispatcher `is_over`.
There are two: `ray_engine.cluster.RayEngine` and `in_process.InProcessEngine`.
"""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Protocol

from fairtune.spec.model import StudySpec
from fairtune.store.checkpoints import Storage
from fairtune.tuning.datasets import Datasets
from fairtune.tuning.scheduling.assignment import Cluster
from fairtune.tuning.scheduling.capacity import Capacity
from fairtune.tuning.scheduling.dispatch import Dispatcher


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
        datasets: Datasets,
        storage: Storage | None,
    ) -> Cluster:
        """Its nodes. Raises `InputError` if one of them can't train these studies."""

    def run(self, dispatcher: Dispatcher) -> None:
        """Train packs until the dispatcher is over. No worker outlasts the call."""
