"""An experiment behind `--tracking-uri`, written through MLflow's client."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from fairtune.tracking.connection import all_runs, connect
from fairtune.tracking.patience import ANSWER_SECONDS, Expect
from fairtune.tracking.records import EXPERIMENT_KIND, RUNNING, HeldRun, Points, Record, now
from fairtune.tracking.ui import FRONT_TAG


class RemoteExperiment:
    """A run takes three requests, so a fault between them leaves it RUNNING."""

    def __init__(self, uri: str, name: str, tags: Mapping[str, str], expect: Expect) -> None:
        self._expect = expect
        self._client = client = connect(uri, expect)
        found = self._ask(client.get_experiment_by_name, name)
        if found is None:
            self._id = self._ask(client.create_experiment, name, tags=EXPERIMENT_KIND | dict(tags))
            return
        self._id = found.experiment_id
        if found.lifecycle_stage != "active":
            self._ask(client.restore_experiment, self._id)
        for key, value in tags.items() - found.tags.items():
            self._ask(client.set_experiment_tag, self._id, key, value)

    def runs(self) -> Iterator[HeldRun]:
        for run in all_runs(self._client, self._id):
            self._expect(ANSWER_SECONDS)
            yield HeldRun(run.info.run_id, run.info.status, run.info.end_time, run.data.tags)

    def add(self, records: Sequence[Record]) -> list[str]:
        return [self._add(record) for record in records]

    def extend(self, points: Mapping[str, Points]) -> None:
        for run, own in points.items():
            self._ask(self._client.log_batch, run, _metrics(own), synchronous=True)

    def finish(self, run: str, record: Record) -> None:
        from mlflow.entities import RunTag

        client, metrics = self._client, _metrics(record.metrics, record.end_time)
        tags = [RunTag(*each) for each in record.tags.items()]
        self._ask(client.log_batch, run, metrics, tags=tags, synchronous=True)
        self._ask(client.set_terminated, run, record.status, record.end_time)

    def delete(self, runs: Collection[str]) -> None:
        for run in runs:
            self._ask(self._client.delete_run, run)

    def move_front(self, leaving: Collection[str], joining: Collection[str]) -> None:
        for run in leaving:
            self._ask(self._client.delete_tag, run, FRONT_TAG)
        for run in joining:
            self._ask(self._client.set_tag, run, FRONT_TAG, "true", synchronous=True)

    def _add(self, record: Record) -> str:
        from mlflow.entities import Param

        client = self._client
        made = self._ask(client.create_run, self._id, record.start_time, record.tags, record.name)
        run = str(made.info.run_id)
        metrics = _metrics(record.metrics, record.end_time)
        params = [Param(*each) for each in record.params.items()]
        self._ask(client.log_batch, run, metrics, params, synchronous=True)
        if record.status != RUNNING:
            self._ask(client.set_terminated, run, record.status, record.end_time)
        return run

    def _ask(self, request: Callable[..., Any], *arguments: object, **options: object) -> Any:
        answer = request(*arguments, **options)
        self._expect(ANSWER_SECONDS)
        return answer


def _metrics(points: Points, when: int | None = None) -> list[Any]:
    from mlflow.entities import Metric

    return [
        Metric(name, value, when or now(), step)
        for step, figures in points.items()
        for name, value in figures.items()
    ]
