"""Finding and reading a sweep's folder. Reading is safe while the sweep runs."""

import os
import shlex
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout
from pydantic import model_validator

from fairtune.core.errors import InputError, match_name
from fairtune.core.files import (
    FORMAT_VERSION,
    DamagedFileError,
    read_model,
    read_table,
    visible_files,
)
from fairtune.core.migrate import upgraded_manifest
from fairtune.spec.model import Frozen, StudySpec
from fairtune.store.details import details_among
from fairtune.store.launches import read_launches
from fairtune.store.runs import StoredRun, runs_in


class Manifest(Frozen):
    """`sweep.json`: what the sweep's studies are."""

    format: int = FORMAT_VERSION
    id: str
    """Tells this sweep from another of the same name on a shared MLflow server."""
    fairtune_version: str
    description: str
    studies: dict[str, StudySpec]

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, given: dict[str, Any]) -> dict[str, Any]:
        return upgraded_manifest(given) if "format" in given else given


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

    def runs(self) -> list[StoredRun]:
        """The stored runs, by study, trial and seed. A retry replaces a failure."""
        latest = {run.key: run for piece in self.pieces("runs") for run in runs_in(piece)}
        return [latest[key] for key in sorted(latest)]

    def whole_runs(self) -> list[StoredRun]:
        """As `runs`, but it raises `InputError` if `runs.parquet` has gone missing."""
        if self.has_lost_runs(runs := self.runs()):
            remedy = self._remedy_for("runs", is_there=False)
            raise InputError(f"{self.table_path('runs')}: the file is missing. {remedy}")
        return runs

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
            raise InputError(f"{error}. {self._remedy_for(table, is_there=True)}") from None

    def has_lost_runs(self, runs: Collection[StoredRun]) -> bool:
        """Whether other tables tell of runs that `runs.parquet` held before it went missing."""
        path = self.table_path("runs")
        if path.exists() or not self.table_path("counts").exists():
            return False
        # A first merge writes it last, and until then the parts hold every run.
        merged = _run_ids(self.pieces("counts")[:1])
        is_lacking = not runs or not merged <= {run.run_id for run in runs}
        # A running sweep may have merged since the runs were read.
        return is_lacking and not path.exists()

    def runs_without_counts(self, runs: Iterable[StoredRun]) -> set[str]:
        """The ids of the complete runs that `counts.parquet` should hold, and doesn't."""
        return {run.run_id for run in runs if run.is_complete} - _run_ids(self.pieces("counts"))

    def lost_counts(self, run_id: str) -> InputError:
        """The error for a complete run that has no counts."""
        path = self.table_path("counts")
        fault = f"it lacks run {run_id}" if path.exists() else "the file is missing"
        return InputError(f"{path}: {fault}. {self._remedy_for('counts', is_there=False)}")

    def remedy_for_moved_file(self) -> str:
        """What to do when a file that the sweep read is no longer where it was."""
        return (
            "Put it back or, if it has moved, name its new place in the sweep file or the command, "
            f"and run that again, which trains nothing anew: {self._sweep_again()}"
        )

    def _remedy_for(self, table: str, is_there: bool) -> str:
        if table == "curves":
            return "Restore it from a copy, or delete it, which loses only the curves"
        command = self._sweep_again(*(["--retry-failed"] if table == "counts" else []))
        first = "delete it and " if is_there else ""
        return f"Restore it from a copy, or {first}train its runs again: {command}"

    def _sweep_again(self, *options: str) -> str:
        """The command that last trained the sweep, for all its studies, with further options."""
        words = ["fairtune", "sweep", "SWEEP_FILE", "--name", self.name]
        with suppress(InputError, IndexError, ValueError):
            words = shlex.split(read_launches(self.launches_path)[-1].command) or words
            named = {word for before, word in pairwise(words) if before == "--study"}
            for name, study in self.manifest().studies.items() if named else ():
                words += [] if name in named or study.best_of else ["--study", name]
        return shlex.join([*words, *options, "--results", str(self.path.parent)])


def _run_ids(pieces: Iterable[pa.Table]) -> set[str]:
    chunks = (chunk for piece in pieces for chunk in piece["run_id"].chunks)
    return {run_id for chunk in chunks for run_id in chunk.dictionary.to_pylist()}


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
