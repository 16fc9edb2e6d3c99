"""What the driver and its workers tell each other through the relay.

Assignments and results travel as bytes, so that the relay needn't import any trainer.
"""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ray import ObjectRef

    from fairtune.data.dataset import Dataset


class WorkerRequest(NamedTuple):
    """The driver's request for a worker, which becomes a Tune trial."""

    worker: str
    cpus: float
    gpus: float
    avoided_nodes: tuple[str, ...]


class Order(NamedTuple):
    """An assignment for a worker, and where its data is."""

    assignment: bytes
    data: "ObjectRef[Dataset]"


class Ready(NamedTuple):
    """A worker's process is up."""

    worker: str
    node_id: str


class Started(NamedTuple):
    """A worker has its data and imports, and begins to train."""

    worker: str


class Advanced(NamedTuple):
    """A worker tells how far its pack has come."""

    worker: str
    report: bytes


class RungReached(NamedTuple):
    """A worker waits to hear which of its runs early stopping ends."""

    worker: str
    rung_results: bytes


class Finished(NamedTuple):
    """A worker has trained its pack, and is free for the next."""

    worker: str
    result: bytes
    address: str | None


class Died(NamedTuple):
    """A worker's trial ended in an error."""

    worker: str
    error: str
    seconds: float | None = None
    """Since it began its pack. The driver may have been busy, and heard of that start late."""


class TuneFailed(NamedTuple):
    """Tune gave up, and ended all these workers."""

    workers: tuple[str, ...]
    error: str


Event = Ready | Started | Advanced | RungReached | Finished | Died | TuneFailed


def cause_of_death(error: str) -> str:
    """Ray's report of a death, without the ids that would make equal failures look unlike."""
    if "low on memory" in error:
        return "its node ran low on memory"
    if "node" in error.lower() and ("heartbeat" in error or "node has died" in error):
        return "its node was lost"
    if "Worker unexpectedly exits" in error or "process has died" in error:
        return "the process crashed, called exit or was killed, perhaps for lack of memory"
    return error.strip().rpartition("\n")[2][:500]
