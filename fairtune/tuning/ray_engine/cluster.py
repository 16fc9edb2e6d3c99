"""The engine on Ray Tune: a private Ray on this machine, or a cluster that the sweep joins.

Ray is imported late, so that a private one is already starting meanwhile.
"""

import ctypes
import json
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from fairtune.tuning.scheduling.capacity import Amount, Capacity, local_cpus
from fairtune.views.console import notice

if TYPE_CHECKING:
    from fairtune.spec.model import StudySpec
    from fairtune.store.checkpoints import Storage
    from fairtune.tuning.datasets import Datasets
    from fairtune.tuning.scheduling.assignment import Cluster
    from fairtune.tuning.scheduling.dispatch import Dispatcher


@dataclass(frozen=True)
class RayEngine:
    """An `Engine` on the cluster at `address`, or else on a private Ray."""

    address: str | None

    @property
    def capacity(self) -> Capacity | None:
        return embedded_capacity() if needs_own_cluster(self.address) else None

    def starting(self) -> AbstractContextManager[Callable[[], Capacity]]:
        return starting(self.address)

    def cluster(
        self,
        capacity: Capacity,
        studies: Collection["StudySpec"],
        datasets: "Datasets",
        storage: "Storage | None",
    ) -> "Cluster":
        from fairtune.tuning.ray_engine.needs import needs_of
        from fairtune.tuning.ray_engine.nodes import Nodes

        needs = None
        if not capacity.is_private:
            needs = needs_of(datasets.typical_runs(studies), storage, studies)
        nodes = Nodes(capacity, studies, needs, notice)
        nodes.check_all()
        return nodes

    def run(self, dispatcher: "Dispatcher") -> None:
        from fairtune.tuning.ray_engine.nodes import Nodes
        from fairtune.tuning.ray_engine.tuning import run_packs

        assert isinstance(dispatcher.nodes, Nodes), "they come from `cluster`"
        run_packs(dispatcher, dispatcher.nodes)


def embedded_capacity() -> Capacity:
    """What a private Ray would have: this machine's cores, and the GPUs that PyTorch can use."""
    gpus, fault = _gpus()
    node = Amount(local_cpus(), gpus)
    return Capacity("the embedded Ray", (node,), is_private=True, gpu_fault=fault)


def needs_own_cluster(address: str | None) -> bool:
    """Whether a sweep starts a private Ray. A program that has called `ray.init` keeps its own."""
    ray = sys.modules.get("ray")
    return address in (None, "local") and not (ray and ray.is_initialized())


@contextmanager
def connected(address: str | None) -> Iterator[Capacity]:
    """Be connected to a private Ray, or to the cluster at `address`, for the block."""
    with starting(address) as connect:
        yield connect()


@contextmanager
def starting(address: str | None) -> Iterator[Callable[[], Capacity]]:
    """Yield a function that connects to Ray. A private one starts in the background."""
    with ExitStack() as stack:
        yield _start_private(stack) if needs_own_cluster(address) else lambda: _join(stack, address)


def _start_private(stack: ExitStack) -> Callable[[], Capacity]:
    from fairtune.tuning.ray_engine.private_ray import starting_node

    capacity = embedded_capacity()
    address = stack.enter_context(starting_node(int(capacity.total.cpus), int(capacity.total.gpus)))

    def connect() -> Capacity:
        from fairtune.tuning.ray_engine.session import ray_session

        stack.enter_context(ray_session(address()))
        return capacity

    return connect


def _join(stack: ExitStack, address: str | None) -> Capacity:
    from fairtune.tuning.ray_engine.joining import joined

    return stack.enter_context(joined(address))


@cache
def _gpus() -> tuple[int, str | None]:
    """How many GPUs work here, and why those that this machine has don't."""
    # PyTorch's count costs an import, which a machine without NVIDIA's driver is spared.
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0, None
    # In a process of its own, since one that has run a kernel holds memory on the card for good.
    probe = [sys.executable, "-Pm", "fairtune.trainers.runtime"]
    done = subprocess.run(probe, capture_output=True, text=True, errors="replace")
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2][:200] or f"status {done.returncode}"
        return 0, f"PyTorch failed while it tried the GPUs ({last_line})"
    usable, fault = json.loads(done.stdout.splitlines()[-1])
    return usable, fault
