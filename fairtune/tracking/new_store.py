"""A new `mlflow.db`. MLflow's migrations take seconds, so their result is cached and copied."""

import sqlite3
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from fairtune.store.files import write_durably
from fairtune.tracking.connection import database_path, import_mlflow, local_uri, store_lock


def ensure_store(results: Path) -> None:
    """Give a results folder an empty MLflow store, unless it has one.

    It is one transaction: a store that a kill left half migrated could never be opened.
    """
    with store_lock(results), closing(sqlite3.connect(database_path(results), timeout=30)) as store:
        if store.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
            with closing(sqlite3.connect(":memory:")) as empty:
                empty.deserialize(_empty_store())
                empty.backup(store)


def _empty_store() -> bytes:
    cached = user_cache_path("fairtune") / f"mlflow-{version('mlflow')}.db"
    if cached.exists():
        return cached.read_bytes()
    content = _migrated_store()
    with suppress(OSError):
        write_durably(cached, content)
    return content


def _migrated_store() -> bytes:
    import_mlflow()
    from mlflow import MlflowClient

    with TemporaryDirectory(prefix="fairtune-") as scratch:
        MlflowClient(local_uri(Path(scratch)))
        with closing(sqlite3.connect(database_path(Path(scratch)), isolation_level=None)) as store:
            # The default experiment names this working directory. MLflow makes it again.
            store.execute("PRAGMA secure_delete = ON")
            store.execute("DELETE FROM experiments")
            return store.serialize()
