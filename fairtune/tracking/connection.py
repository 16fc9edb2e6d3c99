"""Where MLflow keeps its store, and reaching it without telemetry or a leaked password."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from filelock import FileLock

from fairtune.errors import InputError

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
    # MLflow's default backs off for about four minutes before it gives up on a server.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
}
_SCHEMES = ("http", "https", "sqlite", "postgresql", "mysql", "mssql", "databricks")


def database_path(results: Path) -> Path:
    return results.resolve() / "mlflow.db"


def artifacts_path(results: Path) -> Path:
    return results.resolve() / "mlflow-artifacts"


def local_uri(results: Path) -> str:
    return f"sqlite:///{quote(str(database_path(results)))}"


def check_uri(uri: str | None) -> None:
    # The message leaves the URI out: it may hold a password.
    if uri is not None and uri.partition(":")[0].partition("+")[0] not in _SCHEMES:
        raise InputError(
            "--tracking-uri: expected an MLflow server or database, "
            "like http://HOST:5000 or sqlite:///FILE"
        )


def import_mlflow() -> None:
    """MLflow reads these variables, telemetry's among them, as it is imported."""
    for name, value in QUIET_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow  # noqa: F401

    logging.getLogger("alembic").setLevel(logging.ERROR)


@contextmanager
def opening(results: Path, uri: str | None) -> Iterator["MlflowClient"]:
    """Processes that open a new SQLite store together race on its migrations, so they queue."""
    import_mlflow()
    from mlflow import MlflowClient

    with nullcontext() if uri else FileLock(results / ".mlflow.lock"):
        yield MlflowClient(uri or local_uri(results))


def accepted_name(name: str) -> str:
    """MLflow refuses a metric or setting whose name has other characters, or reads as a path."""
    return re.sub(r"[^\w.\- :/]|^[./]|/(?=[./]|$)", "_", name)


def all_runs(client: "MlflowClient", experiment: str, filter_string: str = "") -> list["Run"]:
    page = client.search_runs([experiment], filter_string)
    runs = list(page)
    while page.token:
        page = client.search_runs([experiment], filter_string, page_token=page.token)
        runs += page
    return runs


def describe_failure(error: Exception, uri: str | None) -> str:
    """Without the URI's secrets: its password, a token in the user's place, and its query."""
    problem = str(error)
    login = re.search(r"://(.*)@", uri or "")
    secrets = [login[1].split(":", 1)[-1]] if login else []
    for secret in filter(None, [*secrets, (uri or "").partition("?")[2]]):
        for spelling in (secret, unquote(secret), quote(unquote(secret), safe="")):
            problem = problem.replace(spelling, "***")
    return f"{type(error).__name__}: {' '.join(problem.split())}"[:300]
