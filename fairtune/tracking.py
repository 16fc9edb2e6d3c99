"""MLflow as a mirror of the Parquet store: exactly one run for each row."""

import logging
import os
import queue
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from filelock import FileLock

from fairtune.errors import InputError, cause
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import COMPLETE, Row, RowKey, figures_of, key_of, param_column

if TYPE_CHECKING:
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
_METRICS_A_BATCH = 800


def database_path(results: Path) -> Path:
    return results.resolve() / "mlflow.db"


def artifacts_path(results: Path) -> Path:
    return results.resolve() / "mlflow-artifacts"


def local_uri(results: Path) -> str:
    return f"sqlite:///{quote(str(database_path(results)))}"


def server_command(results: Path, host: str, port: int) -> list[str]:
    """Python's arguments for MLflow's UI on these results."""
    return [
        *("-m", "mlflow", "server", "--backend-store-uri", local_uri(results)),
        *("--artifacts-destination", str(artifacts_path(results))),
        *("--host", host, "--port", str(port), "--workers", "1"),
        *("--uvicorn-opts", "--log-level warning"),
    ]


def runs_pages(results: Path) -> dict[str, str]:
    """Each experiment's table of runs in the UI, which by itself opens on language-model traces."""
    query = "SELECT name, experiment_id FROM experiments WHERE lifecycle_stage = 'active'"
    # Read directly, since importing MLflow's client takes seconds. A new store has no tables.
    with suppress(sqlite3.Error), closing(sqlite3.connect(database_path(results))) as database:
        return {
            name: f"/#/experiments/{number}/runs?workflowType=machine_learning"
            for name, number in database.execute(query)
        }
    return {}


def check_uri(uri: str | None) -> None:
    # The message leaves the URI out: it may hold a password.
    if uri is not None and uri.partition(":")[0].partition("+")[0] not in _SCHEMES:
        raise InputError(
            "--tracking-uri: expected an MLflow server or database, "
            "like http://HOST:5000 or sqlite:///FILE"
        )


class Mirror:
    """A connection to the sweep's experiment. Writing a row twice leaves one run."""

    def __init__(self, folder: SweepFolder, uri: str | None) -> None:
        from mlflow import MlflowClient

        self._folder = folder
        self._manifest = folder.manifest()
        self._is_local = uri is None
        results = folder.path.parent
        # Processes that open a new SQLite store together race on its migrations.
        with FileLock(results / ".mlflow.lock") if self._is_local else nullcontext():
            self._client = MlflowClient(uri or local_uri(results))
            self._experiment = self._open_experiment()
        self._run_ids: dict[RowKey, str] = {}
        self._end_times: dict[RowKey, int] = {}

    def catch_up(self) -> int:
        """Write the rows that MLflow lacks or holds unfinished, and return how many."""
        rows = {key_of(row): row for row in self._folder.runs()}
        for run in self._existing_runs():
            tags = run.data.tags
            if tags.get("fairtune.sweep_id") != self._manifest.id:
                # Locally, that is a deleted sweep of the same name; on a server, someone else's.
                if self._is_local and "fairtune.sweep_id" in tags:
                    self._client.delete_run(run.info.run_id)
                continue
            key = RowKey(
                tags["fairtune.study"], int(tags["fairtune.trial"]), int(tags["fairtune.seed"])
            )
            if (
                key not in rows
                or key in self._run_ids
                or tags["fairtune.run_id"] != rows[key]["run_id"]
            ):
                self._client.delete_run(run.info.run_id)
                continue
            self._run_ids[key] = run.info.run_id
            if run.info.status == _status(rows[key]):
                self._end_times[key] = run.info.end_time
        return self.write(list(rows.values()))

    def write(self, rows: Sequence[Row]) -> int:
        rows = [row for row in rows if self._end_times.get(key_of(row)) != _end_time(row)]
        curves = defaultdict(list)
        for epoch in self._folder.details("curves", {row["run_id"] for row in rows}).to_pylist():
            curves[epoch["run_id"]].append(epoch)
        for row in rows:
            self._write_run(row, curves[row["run_id"]])
        return len(rows)

    def _write_run(self, row: Row, curve: Sequence[Row]) -> None:
        from mlflow.entities import Metric, Param

        key, ended = key_of(row), _end_time(row)
        if key in self._run_ids:
            # An unfinished copy, or the failure that this row replaces.
            self._client.delete_run(self._run_ids.pop(key))
        tags = {
            "fairtune.sweep_id": self._manifest.id,
            **{
                f"fairtune.{column}": str(row[column])
                for column in ("run_id", "study", "trial", "seed", "node", "device", "error")
                if row.get(column) is not None
            },
        }
        run_id = self._run_ids[key] = self._client.create_run(
            self._experiment,
            start_time=ended - int((row["seconds"] or 0) * 1000),
            tags=tags,
            run_name=f"{key.study}-{key.trial}-seed{key.seed}",
        ).info.run_id

        study = self._manifest.studies[key.study]
        settings = {name: row.get(param_column(name)) for name in [*study.settings, *study.space]}
        named = {"trainer": study.trainer, "seed": key.seed, **settings}
        params = [Param(name, str(value)) for name, value in named.items() if value is not None]
        # The final figures are the last epoch's, so they share its step and MLflow shows them.
        by_step = {epoch["epoch"]: figures_of(epoch) for epoch in curve}
        by_step[len(curve)] = by_step.get(len(curve), {}) | figures_of(row)
        metrics = [
            Metric(name, value, ended, step)
            for step, figures in by_step.items()
            for name, value in figures.items()
        ]
        self._client.log_batch(run_id, metrics[:_METRICS_A_BATCH], params)
        for start in range(_METRICS_A_BATCH, len(metrics), _METRICS_A_BATCH):
            self._client.log_batch(run_id, metrics[start : start + _METRICS_A_BATCH])
        self._client.set_terminated(run_id, _status(row), ended)
        self._end_times[key] = ended

    def _open_experiment(self) -> str:
        name = self._folder.name
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            artifacts = artifacts_path(self._folder.path.parent) / name
            return self._client.create_experiment(
                name,
                artifact_location=artifacts.as_uri() if self._is_local else None,
                # Without a kind, the UI opens on its pages for language-model traces.
                tags={"mlflow.experimentKind": "custom_model_development"},
            )
        if experiment.lifecycle_stage != "active":
            self._client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _existing_runs(self) -> list["Run"]:
        page = self._client.search_runs([self._experiment])
        runs = list(page)
        while page.token:
            page = self._client.search_runs([self._experiment], page_token=page.token)
            runs += page
        return runs


def _end_time(row: Row) -> int:
    return int(row["finished"] * 1000)


def _status(row: Row) -> str:
    return "FINISHED" if row["status"] == COMPLETE else "FAILED"


def import_mlflow() -> None:
    """MLflow reads these variables, telemetry's among them, as it is imported."""
    for name, value in QUIET_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow  # noqa: F401

    logging.getLogger("alembic").setLevel(logging.ERROR)


def describe_failure(error: Exception, uri: str | None) -> str:
    password = urlsplit(uri or "").password
    problem = cause(error).replace(password, "***") if password else cause(error)
    return problem[:300]


@contextmanager
def mirroring(
    folder: SweepFolder, uri: str | None, warn: Callable[[str], None]
) -> Iterator[Callable[[Sequence[Row]], None]]:
    """Yields a function that hands stored rows to a background writer. Its failure only warns."""
    import_mlflow()
    waiting: queue.SimpleQueue[Sequence[Row] | None] = queue.SimpleQueue()

    def keep_writing() -> None:
        try:
            mirror = Mirror(folder, uri)
            mirror.catch_up()
            while (rows := waiting.get()) is not None:
                mirror.write(rows)
        except Exception as error:
            problem = describe_failure(error, uri)
            warn(f"MLflow is behind the stored results ({problem}); `fairtune sync` catches it up")

    writer = threading.Thread(target=keep_writing, name="mlflow-mirror", daemon=True)
    writer.start()
    try:
        yield waiting.put
    finally:
        waiting.put(None)
        writer.join()
