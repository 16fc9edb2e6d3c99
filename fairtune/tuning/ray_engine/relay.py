"""The actor that hosts Tune, and passes messages between the driver and the workers.

In a process of its own, Tune's variables, signal handlers, logs and threads stay out of the
user's program, and the driver keeps its own loop, which an error or Ctrl-C may leave at any time.
"""

import asyncio
import shutil
import sys
import tempfile
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fairtune.core.errors import FairtuneError
from fairtune.tuning.ray_engine.messages import (
    Died,
    Event,
    Finished,
    Ready,
    Started,
    TuneFailed,
    WorkerRequest,
    cause_of_death,
)

# Each worker has one call waiting.
_MOST_CALLS_AT_ONCE = 100_000
_SECONDS_TO_CLOSE = 0.5


@contextmanager
def running_relay() -> Iterator[Any]:
    """Start a `Relay` on the driver's node. It and its workers end with the block."""
    name = f"fairtune-{uuid.uuid4().hex}"
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    options = {"name": name, "scheduling_strategy": here, "max_concurrency": _MOST_CALLS_AT_ONCE}
    with tempfile.TemporaryDirectory(prefix="fairtune-", ignore_cleanup_errors=True) as scratch:
        relay: Any = (
            ray.remote(num_cpus=0)(Relay)
            .options(**options)
            .remote(name, scratch, _driver_folders())
        )
        try:
            yield relay
        except ray.exceptions.RayError as error:
            _release_resources(name)
            raise FairtuneError(
                f"Ray failed: Tune's process ended: {cause_of_death(str(error))}. "
                "Finished runs are kept; run the same command to resume"
            ) from error
        finally:
            # Tune waits for a worker that is still starting, and can do that without the driver.
            ray.wait([relay.close.remote()], timeout=_SECONDS_TO_CLOSE)


def _driver_folders() -> tuple[str, ...]:
    """The folders that Ray puts first on its workers' path."""
    try:
        script, here = str(Path(sys.argv[0]).resolve().parent), str(Path.cwd())
    except FileNotFoundError:
        # A node that shares this one's disk replaces a job's --working-dir when it unpacks it.
        return ()
    return (*([script] if script in sys.path else []), here)


def _release_resources(relay: str) -> None:
    """Free a dead relay's reservations, which Ray would hold for as long as the program runs."""
    with suppress(ray.exceptions.RayError, ValueError):
        for group in ray.util.placement_group_table().values():
            if group["name"].startswith(relay) and group["state"] != "REMOVED":
                ray.util.remove_placement_group(ray.util.get_placement_group(group["name"]))


class Relay:
    """Holds a mailbox for the driver and one for each worker, and runs Tune while any is needed."""

    def __init__(self, name: str, scratch: str, driver_folders: tuple[str, ...]) -> None:
        self._config = {"relay": name, "driver_folders": driver_folders}
        self._began: dict[str, float] = {}
        self._scratch = scratch
        self._events: asyncio.Queue[Event] = asyncio.Queue()
        self._mailboxes: dict[str, asyncio.Queue[object]] = {}
        self._actors: dict[str, Any] = {}
        self._requests: deque[WorkerRequest] = deque()
        self._tuning: asyncio.Task[None] | None = None
        self._is_closed = False

    async def add_worker(self, request: WorkerRequest) -> None:
        """For the driver: have Tune start a worker."""
        self._mailboxes[request.worker] = asyncio.Queue()
        self._requests.append(request)
        if self._tuning is None or self._tuning.done():
            self._tuning = asyncio.create_task(self._tune())

    async def send(self, worker: str, message: object) -> None:
        """For the driver: leave a message for a worker, unless it has ended."""
        if worker in self._mailboxes:
            self._mailboxes[worker].put_nowait(message)

    async def events(self) -> list[Event]:
        """For the driver: wait for an event, and give all that there are, oldest first."""
        first = await self._events.get()
        return [first, *(self._events.get_nowait() for _ in range(self._events.qsize()))]

    async def close(self) -> None:
        """For the driver: end the workers, let Tune give their resources back, and end too."""
        self._is_closed = True
        # Tune itself would wait up to 15 s for a busy one.
        for actor in self._actors.values():
            ray.kill(actor)
        if self._tuning:
            await self._tuning
        shutil.rmtree(self._scratch, ignore_errors=True)
        ray.kill(ray.get_runtime_context().current_actor)

    async def register(self, ready: Ready, actor: Any) -> None:
        """For a worker: announce its process."""
        self._actors[ready.worker] = actor
        self._events.put_nowait(ready)
        if self._is_closed:
            ray.kill(actor)

    async def report(self, event: Event) -> None:
        """For a worker: leave a message for the driver."""
        if isinstance(event, Started):
            self._began[event.worker] = time.monotonic()
        elif isinstance(event, Finished):
            self._began.pop(event.worker, None)
        self._events.put_nowait(event)

    async def receive(self, worker: str) -> object:
        """For a worker: wait for the driver's next message."""
        return await self._mailboxes[worker].get()

    async def _tune(self) -> None:
        loop = asyncio.get_running_loop()

        def on_end(worker: str, error: str | None) -> None:
            loop.call_soon_threadsafe(self._forget, worker, error)

        while self._requests and not self._is_closed:
            try:
                await asyncio.to_thread(self._run_experiment, on_end)
            except Exception as error:
                # Tune gives up on some deaths, such as by Ray's memory monitor.
                self._requests.clear()
                workers = tuple(self._mailboxes)
                for worker in workers:
                    self._forget(worker, None)
                self._events.put_nowait(TuneFailed(workers, f"{type(error).__name__}: {error}"))

    def _run_experiment(self, on_end: Callable[[str, str | None], None]) -> None:
        # The driver imports this module too, and has no use for Tune.
        from fairtune.tuning.ray_engine.experiment import run_experiment

        run_experiment(self._config, self._scratch, self._requests, on_end, lambda: self._is_closed)

    def _forget(self, worker: str, error: str | None) -> None:
        self._actors.pop(worker, None)
        began = self._began.pop(worker, None)
        if mailbox := self._mailboxes.pop(worker, None):
            # Ends the call that a dead worker may have left waiting.
            mailbox.put_nowait(None)
        if error is not None:
            self._events.put_nowait(Died(worker, error, began and time.monotonic() - began))
