"""MLflow's runs for what is still in training, whose curves grow until their rows are stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fairtune.store.folder import Manifest
from fairtune.store.in_training import GrowingCurve
from fairtune.store.runs import RunKey
from fairtune.tracking.records import Experiment, Points, Record, points_of, running_record


@dataclass
class _Run:
    id: str
    points: Points


class GrowingRuns:
    """The RUNNING runs that this mirror has made, each with the points that it was sent."""

    def __init__(self, manifest: Manifest, experiment: Experiment) -> None:
        self._manifest = manifest
        self._experiment = experiment
        self._runs: dict[RunKey, _Run] = {}

    def extend(self, curves: Sequence[GrowingCurve]) -> None:
        """Add these epochs. One that a retry trains again keeps its first figures."""
        fresh: dict[str, Points] = {}
        for curve in curves:
            if (key := curve.run.key) not in self._runs:
                [made] = self._experiment.add([running_record(self._manifest, curve)])
                self._runs[key] = _Run(made, {})
            run = self._runs[key]
            if new := _lacking(run.points, points_of(curve.epochs)):
                run.points |= new
                fresh.setdefault(run.id, {}).update(new)
        self._experiment.extend(fresh)

    def finish(self, key: RunKey, record: Record) -> str | None:
        """Make the row's RUNNING run its whole record, and return that run's id.

        MLflow can't take a point back, so a run with one that the record lacks is left for `drop`.
        """
        run = self._runs.get(key)
        if run is None or not all(
            figures.items() <= record.metrics.get(step, {}).items()
            for step, figures in run.points.items()
        ):
            return None
        rest = {
            step: {name: x for name, x in figures.items() if name not in run.points.get(step, ())}
            for step, figures in record.metrics.items()
        }
        self._experiment.finish(run.id, record._replace(metrics=rest))
        return self._runs.pop(key).id

    def ids_of(self, keys: Iterable[RunKey]) -> dict[RunKey, str]:
        """The RUNNING runs of these rows."""
        return {key: self._runs[key].id for key in keys if key in self._runs}

    def drop(self, keys: Iterable[RunKey] | None = None) -> None:
        """Delete these rows' RUNNING runs, or else all."""
        held = list(self._runs) if keys is None else [key for key in keys if key in self._runs]
        if held:
            self._experiment.delete([self._runs.pop(key).id for key in held])


def _lacking(held: Points, points: Points) -> Points:
    return {step: figures for step, figures in points.items() if step not in held}
