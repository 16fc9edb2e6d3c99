"""Writing a sweep's folder: one writer at a time, and every finished run durable at once."""

import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.metadata import version

from filelock import Timeout

from fairtune.core.errors import InputError, write_error
from fairtune.core.files import (
    UNFINISHED_SUFFIX,
    DamagedFileError,
    write_durably,
    write_table,
)
from fairtune.core.tensors import Tensors, Weights
from fairtune.spec.model import SweepSpec
from fairtune.store.artifacts import Artifacts
from fairtune.store.details import Row, details_table
from fairtune.store.folder import Manifest, SweepFolder
from fairtune.store.runs import FAILED, StoredRun, runs_table
from fairtune.store.scores import index_checksum

# `runs` comes last, since a run exists once that table holds it.
_TABLES = ("curves", "counts", "runs")
_MIN_SECONDS_BETWEEN_MERGES = 5.0
_MAX_SHARE_OF_TIME_MERGING = 0.02
_MAX_SECONDS_MERGING_IN_HASTE = 1.5


@contextmanager
def open_writer(folder: SweepFolder) -> Iterator["SweepWriter"]:
    """Lock a sweep's folder for writing. Raises `InputError` if another process holds it."""
    lock = folder.lock()
    try:
        folder.parts_path.mkdir(parents=True, exist_ok=True)
        # `status` holds the lock for an instant when it looks.
        lock.acquire(timeout=1)
    except Timeout:
        raise InputError(
            f"{folder.path}: this sweep is already running; wait for it, or use --name"
        ) from None
    except OSError as error:
        raise write_error(error, f"{folder.path}: can't be written: {error.strerror}") from None
    try:
        for leftover in folder.path.glob(f"**/.*{UNFINISHED_SUFFIX}"):
            leftover.unlink()
        # A killed sweep's list would pass for this one's.
        folder.running_path.unlink(missing_ok=True)
        yield SweepWriter(folder)
    finally:
        lock.release()


class SweepWriter:
    """Writes one sweep's folder. Runs go into small parts, which are merged now and then."""

    def __init__(self, folder: SweepFolder) -> None:
        self.folder = folder
        self._last_part = max(
            (int(path.name.split(".")[0]) for table in _TABLES for path in folder.parts(table)),
            default=0,
        )
        self._next_merge = 0.0
        self._seconds_to_merge = 0.0

    @cached_property
    def sweep_id(self) -> str:
        return self.folder.manifest().id if self.folder.exists() else uuid.uuid4().hex

    def declare(self, sweep: SweepSpec) -> Manifest:
        """Record the sweep's studies beside those that the folder already holds."""
        stored = self.folder.manifest() if self.folder.exists() else None
        manifest = Manifest(
            id=self.sweep_id,
            fairtune_version=version("fairtune"),
            description=sweep.description,
            studies=(stored.studies if stored else {}) | sweep.studies,
        )
        write_durably(self.folder.manifest_path, manifest.model_dump_json(indent=1).encode())
        return manifest

    def append(
        self, runs: Sequence[StoredRun], curves: Sequence[Row] = (), counts: Sequence[Row] = ()
    ) -> None:
        """Store these runs durably, with their curves and counts."""
        self._last_part += 1
        parts = details_table("curves", curves), details_table("counts", counts), runs_table(runs)
        for table, part in zip(_TABLES, parts, strict=True):
            if len(part):
                write_table(self.folder.parts_path / f"{self._last_part:09}.{table}.parquet", part)
        if time.monotonic() >= self._next_merge:
            self.merge_parts()

    @contextmanager
    def merging_at_the_end(self) -> Iterator[None]:
        """Merge the parts when the block ends."""
        try:
            yield
        except BaseException:
            # Parts are as safe, so a merge may neither hold up an interrupt nor hide an error.
            if self._seconds_to_merge < _MAX_SECONDS_MERGING_IN_HASTE:
                with suppress(OSError):
                    self.merge_parts()
            raise
        self.merge_parts()

    def merge_parts(self) -> None:
        """Fold the parts into the three files that users read."""
        parts = [path for table in _TABLES for path in self.folder.parts(table)]
        if not parts:
            return
        started = time.monotonic()
        runs = self.folder.runs()
        trained = {run.run_id for run in runs if run.status != FAILED}
        for table in _TABLES:
            merged = runs_table(runs) if table == "runs" else self.folder.details(table, trained)
            write_table(self.folder.table_path(table), merged)
        for path in parts:
            path.unlink()
        self._seconds_to_merge = time.monotonic() - started
        pause = self._seconds_to_merge / _MAX_SHARE_OF_TIME_MERGING
        self._next_merge = time.monotonic() + max(_MIN_SECONDS_BETWEEN_MERGES, pause)

    def save_artifacts(self, artifacts: Artifacts) -> None:
        """Write a run's model and scores, and its data's truth unless that is there already."""
        if not (truth := self.folder.truth_path(index_checksum(artifacts.truth))).exists():
            artifacts.truth.write(truth)
        artifacts.scores.write(self.folder.scores_path(artifacts.run_id))
        if artifacts.model:
            artifacts.model.write(self.folder.model_path(artifacts.run_id))

    def delete_artifacts(self, run_id: str) -> None:
        """Delete a run's model and scores."""
        self.folder.model_path(run_id).unlink(missing_ok=True)
        self.folder.scores_path(run_id).unlink(missing_ok=True)

    def save_shared_model(self, shared_id: str, weights: Weights) -> None:
        Tensors(weights, {}).write(self.folder.shared_model_path(shared_id))

    def load_shared_model(self, shared_id: str) -> Weights:
        try:
            return dict(Tensors.read(self.folder.shared_model_path(shared_id)).arrays)
        except DamagedFileError as error:
            raise InputError(f"{error}. Delete it, and the sweep trains it again") from None
