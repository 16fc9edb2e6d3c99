"""A results folder's `mlflow.db`: making it, and keeping it fit for this MLflow and this folder."""

import os
import shlex
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from fairtune.core.errors import FairtuneError
from fairtune.core.files import write_durably
from fairtune.store.folder import sweep_folders
from fairtune.tracking.connection import (
    QUIET_ENVIRONMENT,
    artifacts_path,
    connect,
    database_path,
    local_uri,
    store_lock,
)

# Another sweep, or the UI, may be in the middle of a transaction.
_LOCK_SECONDS = 30
_DAMAGE = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)
_PLACES = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


@contextmanager
def opened(results: Path) -> Iterator[sqlite3.Connection]:
    """Connect to the results' database. Raises `FairtuneError` if it proves damaged."""
    try:
        with closing(sqlite3.connect(database_path(results), timeout=_LOCK_SECONDS)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGE:
            raise
        raise _unusable(results, f"the file is damaged ({error}). Restore it from a copy") from None


def ensure_store(results: Path) -> bool:
    """Make the results' store, or bring it up to date. Returns whether this MLflow can open it.

    Each change is one transaction: a store that a kill left half migrated could never be opened.
    """
    with store_lock(results), opened(results) as store, closing(_empty_store()) as empty:
        if store.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
            empty.backup(store)
        _point_artifacts_here(store, results)
        return _revision(store) == _revision(empty) or _upgraded(results)


def ensure_store_opens(results: Path) -> None:
    """As `ensure_store`, for MLflow's own code. Raises `FairtuneError` if that can't open it."""
    if not ensure_store(results):
        raise _unusable(
            results,
            f"MLflow {version('mlflow')} can't upgrade it, as when a newer one wrote it. Install "
            "that one",
        )


def _unusable(results: Path, fault: str) -> FairtuneError:
    path = database_path(results)
    there = ["--results", str(results)]
    syncs = (["fairtune", "sync", each.name, *there] for each in sweep_folders(results))
    commands = [["mv", str(path), f"{path}.old"], *syncs]
    return FairtuneError(
        f"{path}: {fault}, or write it anew from the results, without what was typed into MLflow: "
        + " && ".join(map(shlex.join, commands))
    )


def _revision(store: sqlite3.Connection) -> object:
    return store.execute("SELECT version_num FROM alembic_version").fetchall()


def _upgraded(results: Path) -> bool:
    """Have MLflow migrate a copy of the store, which then takes its place. The old one is kept."""
    path = database_path(results)
    with (
        TemporaryDirectory(prefix="fairtune-") as scratch,
        opened(Path(scratch)) as copy,
        opened(results) as store,
        opened(results) as guard,
    ):
        # Others wait with their writes, which the copy would lack.
        guard.execute("BEGIN IMMEDIATE")
        store.backup(copy)
        command = [sys.executable, "-Pm", "mlflow", "db", "upgrade", local_uri(Path(scratch))]
        environment = QUIET_ENVIRONMENT | dict(os.environ)
        if subprocess.run(command, env=environment, capture_output=True).returncode:
            return False
        write_durably(path.with_name(f"{path.name}.before-{version('mlflow')}"), store.serialize())
        guard.rollback()
        copy.backup(store)
    return True


def _point_artifacts_here(store: sqlite3.Connection, results: Path) -> None:
    """MLflow stores absolute paths, which lead astray once the results are moved or copied."""
    here, mark = f"{artifacts_path(results).as_uri()}/", f"/{artifacts_path(results).name}/"
    with store:
        for table, column in _PLACES.items():
            if not store.execute(
                "SELECT 1 FROM pragma_table_info(?) WHERE name = ?", [table, column]
            ).fetchone():
                continue
            astray = store.execute(
                f"SELECT rowid, {column} FROM {table} "
                f"WHERE {column} LIKE 'file:%' AND instr({column}, ?) AND instr({column}, ?) != 1",
                [mark, here],
            ).fetchall()
            for row, place in astray:
                moved = here + place.rpartition(mark)[2]
                store.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", [moved, row])


def _empty_store() -> sqlite3.Connection:
    """This MLflow's empty store, in memory. Its migrations take seconds, so it is cached."""
    cached = user_cache_path("fairtune") / f"mlflow-{version('mlflow')}.db"
    content = cached.read_bytes() if cached.exists() else _migrated_store()
    with suppress(OSError):
        if not cached.exists():
            write_durably(cached, content)
    empty = sqlite3.connect(":memory:")
    empty.deserialize(content)
    return empty


def _migrated_store() -> bytes:
    with TemporaryDirectory(prefix="fairtune-") as scratch:
        connect(local_uri(Path(scratch)))
        with closing(sqlite3.connect(database_path(Path(scratch)), isolation_level=None)) as store:
            # The default experiment names this working directory. MLflow makes it again.
            store.execute("PRAGMA secure_delete = ON")
            store.execute("DELETE FROM experiments")
            return store.serialize()
