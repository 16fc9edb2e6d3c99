"""Where MLflow keeps its store, and reaching it without telemetry."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from filelock import FileLock

from fairtune.core.errors import FairtuneError
from fairtune.tracking.heartbeat import ANSWER_SECONDS, LOCAL_WORK_SECONDS, Expect, unwatched

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

QUIET_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # By default MLflow waits for minutes, and a run whose reply was lost is made twice.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_LONGEST_KEY = 250
_RUNS_A_PAGE = 200
# Older releases of MLflow leave this empty folder wherever a database is opened.
_DEFAULT_ARTIFACTS = Path("mlruns")


def database_path(results: Path) -> Path:
    return results.resolve() / "mlflow.db"


def artifacts_path(results: Path) -> Path:
    return results.resolve() / "mlflow-artifacts"


def local_uri(results: Path) -> str:
    """The address of the results' own store. SQLAlchemy reads escapes in it only since 2.1."""
    path = str(database_path(results))
    if not version("sqlalchemy").startswith("2.0."):
        return f"sqlite:///{quote(path)}"
    if "?" in path:
        raise FairtuneError(f"{path}: SQLAlchemy 2.0 can't open a path with a ?; rename the folder")
    return f"sqlite:///{path}"


def scheme_of(uri: str) -> str:
    """A URI's scheme, without a database's driver."""
    return uri.partition(":")[0].partition("+")[0]


def import_mlflow() -> None:
    """MLflow reads these variables, telemetry's among them, as it is imported."""
    for name, value in QUIET_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow  # noqa: F401

    logging.getLogger("alembic").setLevel(logging.ERROR)


def store_lock(results: Path) -> FileLock:
    """Processes that open a new SQLite store together race on its migrations, so they queue."""
    return FileLock(results / ".mlflow.lock")


def connect(uri: str, expect: Expect = unwatched) -> "MlflowClient":
    import_mlflow()
    from mlflow import MlflowClient

    if scheme_of(uri) not in DATABASES:
        return MlflowClient(uri)
    if not uri.startswith("sqlite"):
        _knock(uri)
    # A new database is migrated now, which must not be cut short.
    expect(LOCAL_WORK_SECONDS)
    was_there = _DEFAULT_ARTIFACTS.exists()
    try:
        return MlflowClient(uri)
    except ImportError as error:
        if not (error.name or "").startswith("sqlalchemy"):
            raise
        # Older releases of MLflow allow SQLAlchemy 2.1, and then fail on it.
        raise FairtuneError(
            f"MLflow {version('mlflow')} doesn't work with SQLAlchemy {version('sqlalchemy')}; "
            "run `pip install --upgrade mlflow`, or `pip install 'sqlalchemy<2.1'`"
        ) from None
    finally:
        expect(ANSWER_SECONDS)
        if not was_there:
            with suppress(OSError):
                _DEFAULT_ARTIFACTS.rmdir()


def _knock(database_uri: str) -> None:
    """MLflow itself retries a dead database for minutes."""
    from sqlalchemy import NullPool, create_engine

    create_engine(database_uri, poolclass=NullPool).connect().close()


@cache
def accepted_name(name: str) -> str:
    """MLflow refuses a metric or setting whose name has other characters, or reads as a path."""
    return re.sub(r"[^\w.\- :/]|^[./]|/(?=[./]|$)", "_", name[:_LONGEST_KEY])


def all_runs(
    client: "MlflowClient", experiment: str, filter_string: str = "", deleted_too: bool = False
) -> Iterator["Run"]:
    from mlflow.entities import ViewType

    token, view = None, ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
    while True:
        page = client.search_runs(
            [experiment], filter_string, view, max_results=_RUNS_A_PAGE, page_token=token
        )
        yield from page
        if not (token := page.token):
            return
