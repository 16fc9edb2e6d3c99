"""The results folder's own `mlflow.db`, written in bulk and without importing MLflow."""

import json
import math
import sqlite3
import sys
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from fairtune.tracking.connection import artifacts_path, database_path
from fairtune.tracking.new_store import ensure_store
from fairtune.tracking.records import EXPERIMENT_KIND, HeldRun, Points, Record, now
from fairtune.tracking.ui import FRONT_TAG

# Another sweep, or the UI, may be in the middle of a transaction.
_LOCK_SECONDS = 30

_ADD_EXPERIMENT = """
    INSERT OR IGNORE INTO experiments
    (name, artifact_location, lifecycle_stage, creation_time, last_update_time)
    VALUES (:name, :files, 'active', :now, :now)
"""
_ADD_RUN = """
    INSERT INTO runs (
        run_uuid, name, status, start_time, end_time, artifact_uri, experiment_id,
        lifecycle_stage, user_id, source_type, source_name, entry_point_name, source_version
    ) VALUES (?, ?, ?, ?, ?, ?, ?, 'active', 'unknown', 'UNKNOWN', '', '', '')
"""
_ADD_METRIC = "INSERT INTO {} (run_uuid, timestamp, step, key, value, is_nan) VALUES (?,?,?,?,?,?)"
_SET_LATEST = f"""
    {_ADD_METRIC.format("latest_metrics")} ON CONFLICT (key, run_uuid) DO UPDATE
    SET (timestamp, step, value, is_nan)
        = (excluded.timestamp, excluded.step, excluded.value, excluded.is_nan)
    WHERE excluded.step >= step
"""
_SET_TEXT = "INSERT OR REPLACE INTO {} (run_uuid, key, value) VALUES (?, ?, ?)"
_HELD_RUNS = """
    SELECT run_uuid, status, end_time,
        (SELECT json_group_object(key, value) FROM tags WHERE tags.run_uuid = runs.run_uuid)
    FROM runs WHERE experiment_id = ? AND lifecycle_stage = 'active'
"""


class LocalExperiment:
    """Leaves the rows that MLflow's client would. A run appears whole, or not at all."""

    def __init__(self, results: Path, name: str, tags: Mapping[str, str]) -> None:
        ensure_store(results)
        self._path = database_path(results)
        self._files = (artifacts_path(results) / name).as_uri()
        with self._transaction() as database:
            database.execute(_ADD_EXPERIMENT, {"name": name, "files": self._files, "now": now()})
            [self._id] = database.execute(
                "SELECT experiment_id FROM experiments WHERE name = ?", [name]
            ).fetchone()
            # One that was deleted in the UI still holds its name.
            database.execute(
                "UPDATE experiments SET lifecycle_stage = 'active' WHERE experiment_id = ?",
                [self._id],
            )
            database.executemany(
                "INSERT OR REPLACE INTO experiment_tags (experiment_id, key, value) VALUES (?,?,?)",
                [(self._id, *tag) for tag in (EXPERIMENT_KIND | dict(tags)).items()],
            )

    def runs(self) -> Iterable[HeldRun]:
        with self._transaction() as database:
            found = database.execute(_HELD_RUNS, [self._id]).fetchall()
        return (HeldRun(run, status, ended, json.loads(tags)) for run, status, ended, tags in found)

    def add(self, records: Sequence[Record]) -> list[str]:
        with self._transaction() as database:
            return [self._add(database, record) for record in records]

    def extend(self, points: Mapping[str, Points]) -> None:
        with self._transaction() as database:
            for run, own in points.items():
                _add_points(database, run, own, now())

    def finish(self, run: str, record: Record) -> None:
        with self._transaction() as database:
            tags = [(run, *each) for each in record.tags.items()]
            database.executemany(_SET_TEXT.format("tags"), tags)
            _add_points(database, run, record.metrics, record.end_time)
            database.execute(
                "UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?",
                [record.status, record.end_time, run],
            )

    def delete(self, runs: Collection[str]) -> None:
        with self._transaction() as database:
            database.executemany(
                "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? WHERE run_uuid = ?",
                [(now(), run) for run in runs],
            )

    def move_front(self, leaving: Collection[str], joining: Collection[str]) -> None:
        with self._transaction() as database:
            database.executemany(
                "DELETE FROM tags WHERE key = ? AND run_uuid = ?",
                [(FRONT_TAG, run) for run in leaving],
            )
            database.executemany(
                _SET_TEXT.format("tags"), [(run, FRONT_TAG, "true") for run in joining]
            )

    def _add(self, database: sqlite3.Connection, record: Record) -> str:
        run = uuid.uuid4().hex
        times, files = (record.start_time, record.end_time), f"{self._files}/{run}/artifacts"
        database.execute(_ADD_RUN, [run, record.name, record.status, *times, files, self._id])
        tags = record.tags | {"mlflow.runName": record.name}
        for table, texts in (("tags", tags), ("params", record.params)):
            database.executemany(_SET_TEXT.format(table), [(run, *each) for each in texts.items()])
        _add_points(database, run, record.metrics, record.end_time)
        return run

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=_LOCK_SECONDS)) as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database


def _add_points(database: sqlite3.Connection, run: str, points: Points, when: int | None) -> None:
    metrics = [
        (run, when, step, name, *_stored(value))
        for step in sorted(points)
        for name, value in points[step].items()
    ]
    database.executemany(_ADD_METRIC.format("metrics"), metrics)
    latest_by_name = {metric[3]: metric for metric in metrics}
    database.executemany(_SET_LATEST, latest_by_name.values())


def _stored(value: float) -> tuple[float, int]:
    """MLflow's spelling of a number: its value, and whether it is NaN."""
    if math.isfinite(value):
        return value, 0
    return (0, 1) if math.isnan(value) else (math.copysign(sys.float_info.max, value), 0)
