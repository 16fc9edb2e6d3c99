"""Finding and reading a sweep's folder. Reading is safe while the sweep runs."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa
from filelock import FileLock, Timeout

from fairtune.core.errors import InputError, match_name
from fairtune.core.files import (
    FORMAT_VERSION,
    DamagedFileError,
    read_model,
    read_table,
    visible_files,
)
from fairtune.spec.model import Frozen, StudySpec
from fairtune.store.mending import remedy_for_table
from fairtune.store.rows import COLUMNS, Row, key_of


class Manifest(Frozen):
    """`sweep.json`: what the sweep's studies are."""

    format: int = FORMAT_VERSION
    id: str
    """Tells this sweep from another of the same name on a shared MLflow server."""
    fairtune_version: str
    description: str
    studies: dict[str, StudySpec]


@dataclass(frozen=True)
class SweepFolder:
    """One sweep's folder: where its files lie, and reading them."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def manifest_path(self) -> Path:
        return self.path / "sweep.json"

    @property
    def parts_path(self) -> Path:
        return self.path / "parts"

    @property
    def models_path(self) -> Path:
        return self.path / "models"

    @property
    def certifications_path(self) -> Path:
        return self.path / "certifications"

    @property
    def launches_path(self) -> Path:
        return self.path / "launches.json"

    @property
    def begun_path(self) -> Path:
        return self.path / "begun.json"

    @property
    def running_path(self) -> Path:
        return self.path / "running.json"

    def table_path(self, table: str) -> Path:
        return self.path / f"{table}.parquet"

    def model_path(self, run_id: str) -> Path:
        return self.models_path / f"{run_id}.safetensors"

    def scores_path(self, run_id: str) -> Path:
        return self.path / "scores" / f"{run_id}.safetensors"

    def truth_path(self, checksum: str) -> Path:
        return self.path / "truth" / f"{checksum}.safetensors"

    def shared_model_path(self, shared_id: str) -> Path:
        return self.path / "shared" / f"{shared_id}.safetensors"

    def lock(self) -> FileLock:
        return FileLock(self.path / ".lock")

    def exists(self) -> bool:
        return self.manifest_path.is_file()

    def is_running(self) -> bool:
        try:
            with self.lock().acquire(blocking=False):
                return False
        except Timeout:
            return True
        except OSError:
            # A read-only copy of the results.
            return False

    def updated(self) -> float:
        paths = (self.manifest_path, self.table_path("runs"), self.parts_path)
        return max(path.stat().st_mtime for path in paths if path.exists())

    def manifest(self) -> Manifest:
        return read_model(self.manifest_path, Manifest, "start a new sweep with --name")

    def parts(self, table: str) -> list[Path]:
        return visible_files(self.parts_path, f".{table}.parquet")

    def runs(self) -> list[Row]:
        """One row for each (study, trial, seed), in that order. A retry replaces a failure."""
        latest = {key_of(row): row for piece in self.pieces("runs") for row in piece.to_pylist()}
        return [latest[key] for key in sorted(latest)]

    def details(self, table: str, run_ids: Collection[str]) -> pa.Table:
        """The `curves` or `counts` of these runs."""
        return details_among(self.pieces(table), table, run_ids)

    def pieces(self, table: str) -> list[pa.Table]:
        """A table's main file and its unmerged parts, oldest first."""
        # Parts are read first: one that vanishes is in the main file by then.
        read = partial(self.read_piece, table)
        parts = []
        for path in self.parts(table):
            with suppress(FileNotFoundError):
                parts.append(read(path))
        main = self.table_path(table)
        return [read(main), *parts] if main.exists() else parts

    def read_piece(self, table: str, path: Path) -> pa.Table:
        """Read a table's main file, or one of its parts."""
        try:
            return read_table(path, text_as_codes=table != "runs")
        except DamagedFileError as error:
            raise InputError(f"{error}. {remedy_for_table(self, table, is_there=True)}") from None


def details_among(pieces: Sequence[pa.Table], table: str, run_ids: Collection[str]) -> pa.Table:
    """These runs' rows of `curves` or `counts`, from a table's main file and its parts."""
    wanted = set(run_ids)
    kept = []
    # After a crash a run can stand in two pieces; the later one belongs to its row.
    for piece in reversed(pieces):
        found = set()
        for batch in reversed(piece.to_batches()):
            held = batch["run_id"].dictionary.to_pylist()
            if here := wanted.intersection(held):
                mask = _booleans([each in here for each in held]).take(batch["run_id"].indices)
                kept.append(_decoded(batch.filter(mask)))
                found |= here
        wanted -= found
    empty = pa.Table.from_batches([], pa.schema(COLUMNS[table]))
    return pa.concat_tables([empty, *reversed(kept)], promote_options="permissive")


def _booleans(values: list[bool]) -> pa.Array:
    # From a buffer, since `pa.array` imports pandas, which `pareto` can't afford.
    buffers = [None, pa.py_buffer(bytes(values))]
    return pa.Array.from_buffers(pa.uint8(), len(values), buffers).cast(pa.bool_())


def _decoded(batch: pa.RecordBatch) -> pa.Table:
    fields = [(each.name, getattr(each.type, "value_type", each.type)) for each in batch.schema]
    return pa.Table.from_batches([batch.cast(pa.schema(fields))])


def results_path(given: str | Path | None) -> Path:
    """The folder of all sweeps' results."""
    return Path(given or os.environ.get("FAIRTUNE_RESULTS") or "results").expanduser()


def sweep_folders(results: Path) -> list[SweepFolder]:
    """The sweeps in a results folder, most recently updated first."""
    folders = [SweepFolder(path) for path in results.glob("*/")]
    return sorted(filter(SweepFolder.exists, folders), key=SweepFolder.updated, reverse=True)


def find_sweep(results: Path, name: str | None) -> SweepFolder:
    """The sweep of that name, or else the most recently updated."""
    folders = {folder.name: folder for folder in sweep_folders(results)}
    if not folders:
        raise InputError(f"{results}: no results here; run `fairtune sweep`, or pass --results")
    if name is None:
        return next(iter(folders.values()))
    try:
        return folders[match_name("sweep", name, folders)]
    except ValueError as error:
        raise InputError(f"{results}: {error}") from None
