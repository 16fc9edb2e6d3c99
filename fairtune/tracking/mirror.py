"""MLflow as a mirror of the Parquet store: exactly one run for each row."""

import queue
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from fairtune.analysis.trials import Trial
from fairtune.spec.model import DATA_PATH, DATA_PREFIX
from fairtune.spec.runs import RunSpec
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import COMPLETE, Row, RowKey, figures_of, key_of
from fairtune.tracking.connection import (
    accepted_name,
    all_runs,
    artifacts_path,
    describe_failure,
    import_mlflow,
    opening,
)
from fairtune.tracking.fronts import GrowingFronts
from fairtune.tracking.ui import FRONT_TAG, colour_tag, view_tags

_METRICS_A_BATCH = 800
_LONGEST_NAME = 80


class Mirror:
    """A connection to the sweep's experiment. Writing a row twice leaves one run."""

    def __init__(self, folder: SweepFolder, uri: str | None) -> None:
        self._folder = folder
        self._manifest = folder.manifest()
        self._is_local = uri is None
        with opening(folder.path.parent, uri) as self._client:
            self._experiment = self._open_experiment()
        self._fronts = GrowingFronts(self._manifest.studies)
        self._tagged: set[RowKey] = set()
        self._run_ids: dict[RowKey, str] = {}
        self._end_times: dict[RowKey, int] = {}

    def catch_up(self) -> int:
        """Write the rows that MLflow lacks or holds unfinished, and return how many."""
        rows = {key_of(row): row for row in self._folder.runs()}
        self._save_views()
        for run in all_runs(self._client, self._experiment):
            tags = run.data.tags
            if tags.get("fairtune.sweep_id") != self._manifest.id:
                # Locally, that is a deleted sweep of the same name; on a server, someone else's.
                if self._is_local and "fairtune.sweep_id" in tags:
                    self._client.delete_run(run.info.run_id)
                continue
            key = key_in_tags(tags)
            if (
                key not in rows
                or key in self._run_ids
                or tags["fairtune.run_id"] != rows[key]["run_id"]
            ):
                self._client.delete_run(run.info.run_id)
                continue
            self._run_ids[key] = run.info.run_id
            if FRONT_TAG in tags:
                self._tagged.add(key)
            if run.info.status == _status(rows[key]):
                self._end_times[key] = run.info.end_time
        return self.write(list(rows.values()))

    def write(self, rows: Sequence[Row]) -> int:
        self._fronts.add(rows)
        rows = [row for row in rows if self._end_times.get(key_of(row)) != _end_time(row)]
        curves = defaultdict(list)
        for epoch in self._folder.details("curves", {row["run_id"] for row in rows}).to_pylist():
            curves[epoch["run_id"]].append(epoch)
        for row in rows:
            self._write_run(row, curves[row["run_id"]])
        self._tag_fronts()
        return len(rows)

    def _write_run(self, row: Row, curve: Sequence[Row]) -> None:
        from mlflow.entities import Metric, Param

        key, ended = key_of(row), _end_time(row)
        if key in self._run_ids:
            # An unfinished copy, or the failure that this row replaces.
            self._client.delete_run(self._run_ids.pop(key))
            self._tagged.discard(key)
        run = Trial(self._manifest.studies[key.study], [row])
        tags = {
            "fairtune.sweep_id": self._manifest.id,
            **colour_tag(list(self._manifest.studies).index(key.study)),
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
            run_name=_run_name(run),
        ).info.run_id

        named = {"trainer": run.study.trainer, "seed": key.seed, **_settings_in_effect(run)}
        params = [Param(accepted_name(name), str(value)) for name, value in named.items()]
        # The final figures are the last epoch's, so they share its step and MLflow shows them.
        by_step = {epoch["epoch"]: figures_of(epoch) for epoch in curve}
        by_step[len(curve)] = by_step.get(len(curve), {}) | figures_of(row)
        metrics = [
            Metric(accepted_name(name), value, ended, step)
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

    def _save_views(self) -> None:
        saved = self._client.get_experiment(self._experiment).tags
        for key, view in view_tags(list(self._manifest.studies.values())).items():
            if saved.get(key) != view:
                self._client.set_experiment_tag(self._experiment, key, view)

    def _tag_fronts(self) -> None:
        members = self._fronts.members
        for key in self._tagged - members:
            self._client.delete_tag(self._run_ids[key], FRONT_TAG)
        for key in members - self._tagged:
            self._client.set_tag(self._run_ids[key], FRONT_TAG, "true")
        self._tagged = members


def key_in_tags(tags: Mapping[str, str]) -> RowKey:
    return RowKey(tags["fairtune.study"], int(tags["fairtune.trial"]), int(tags["fairtune.seed"]))


def _run_name(run: Trial) -> str:
    """Such as `rd-3-seed0 alpha=0.47 pooling=max`, with as many swept settings as fit."""
    name = f"{run.study.name}-{run.number}-seed{run.rows[0]['seed']}"
    for key, value in run.swept_settings.items():
        word = f" {key}={value:.3g}" if isinstance(value, float) else f" {key}={value}"
        if len(name + word) <= _LONGEST_NAME:
            name += word
    return name


def _settings_in_effect(run: Trial) -> dict[str, Any]:
    """A fixed setting that does nothing here, such as `lambda` under rd, would be a false lead."""
    idle = set()
    if not run.study.has_own_trainer:
        spec = RunSpec.of(run.study, run.swept_settings, run.rows[0]["seed"])
        idle = spec.params.unused() | {DATA_PREFIX + key for key in spec.data.unused()}
    idle -= {DATA_PATH, *run.study.space}
    return {
        key: value for key, value in run.settings.items() if key not in idle and value is not None
    }


def _end_time(row: Row) -> int:
    return int(row["finished"] * 1000)


def _status(row: Row) -> str:
    return "FINISHED" if row["status"] == COMPLETE else "FAILED"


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
