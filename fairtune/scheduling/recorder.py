"""Storing results on a thread of its own, so that no worker waits for the disk."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from weakref import WeakSet

from fairtune.analysis.trials import Trial
from fairtune.report.progress import Progress
from fairtune.scheduling.retention import Retention
from fairtune.store.artifacts import Artifacts
from fairtune.store.begun import Begun, note_begun
from fairtune.store.checkpoints import Storage
from fairtune.store.rows import Row
from fairtune.store.writer import SweepWriter

# Quick runs that end this close together share a part, and its wait for the disk.
_SECONDS_BETWEEN_WRITES = 0.25
_MOST_WAITING = 64


@dataclass
class Entry:
    """What one pack adds to the results."""

    rows: list[Row] = field(default_factory=list)
    curves: list[Row] = field(default_factory=list)
    counts: list[Row] = field(default_factory=list)
    artifacts: list[Artifacts] = field(default_factory=list)
    finished: list[Trial] = field(default_factory=list)
    trained: int = 0
    checkpoint: str | None = None
    begun: Begun | None = None


_queues: "WeakSet[queue.Queue[Entry]]" = WeakSet()


def wait_for_all_writes() -> None:
    """For a process that must exit without unwinding."""
    for waiting in list(_queues):
        waiting.join()


class Recorder:
    """A row is durable before MLflow or the user hears of it, and before its checkpoint goes."""

    def __init__(
        self,
        writer: SweepWriter,
        retention: Retention,
        mirror: Callable[[Sequence[Row]], None],
        progress: Progress,
        storage: Storage | None,
    ) -> None:
        self._writer = writer
        self._retention = retention
        self._mirror = mirror
        self._progress = progress
        self._storage = storage
        self._waiting: queue.Queue[Entry] = queue.Queue(_MOST_WAITING)
        _queues.add(self._waiting)
        self._is_closing = threading.Event()
        self._failure: Exception | None = None

    @contextmanager
    def running(self) -> Iterator["Recorder"]:
        """However the block ends, what was added is stored."""
        thread = threading.Thread(target=self._keep_writing, name="recorder", daemon=True)
        thread.start()
        try:
            yield self
        finally:
            self._is_closing.set()
            thread.join()
        self.check()

    def add(self, entry: Entry) -> None:
        self._waiting.put(entry)

    def check(self) -> None:
        """Raises what the thread failed with."""
        if self._failure:
            raise self._failure

    def _keep_writing(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._is_closing.wait(_SECONDS_BETWEEN_WRITES)
            entries = [self._waiting.get() for _ in range(self._waiting.qsize())]
            if entries and not self._failure:
                try:
                    self._write(entries)
                except Exception as error:
                    self._failure = error
            for _ in entries:
                self._waiting.task_done()

    def _write(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            for artifacts in entry.artifacts:
                self._writer.save_artifacts(artifacts)
        if rows := [row for entry in entries for row in entry.rows]:
            # A stopped run may have been trained again since, whole, for another study.
            latest = {row["run_id"]: entry for entry in entries for row in entry.curves}
            curves = [row for e in entries for row in e.curves if latest[row["run_id"]] is e]
            self._writer.append(rows, curves, [row for entry in entries for row in entry.counts])
            finished = [trial for entry in entries for trial in entry.finished]
            self._mirror(rows)
            self._retention.advance(rows, finished)
            self._progress.advance(rows, finished, sum(entry.trained for entry in entries))
        for entry in entries:
            if entry.begun is not None:
                note_begun(self._writer.folder, entry.begun)
        if self._storage and (spent := [each.checkpoint for each in entries if each.checkpoint]):
            # A store that doesn't answer must not hold up the next rows.
            threading.Thread(target=self._storage.delete, args=[spent], daemon=True).start()
