"""What a sweep would run, and where. Nothing is started or written."""

from collections.abc import Collection
from dataclasses import dataclass

from fairtune.core.errors import InputError
from fairtune.spec.model import SweepSpec
from fairtune.spec.resume import resumed
from fairtune.store.folder import SweepFolder
from fairtune.store.losses import lost_counts, runs_without_counts
from fairtune.store.rows import COMPLETE, TRAIN_AGAIN, Row, stands
from fairtune.tuning.ray_engine.cluster import embedded_capacity, needs_own_cluster
from fairtune.tuning.scheduling.best_seeds import with_companions_sized
from fairtune.tuning.scheduling.capacity import Capacity
from fairtune.tuning.scheduling.retention import front_runs_without_weights
from fairtune.tuning.shared_audit import check_reweighting
from fairtune.tuning.stored_figures import with_needed_figures, with_shared_metrics


@dataclass(frozen=True)
class Plan:
    """A sweep as it will run, beside what is stored of it already."""

    sweep: SweepSpec
    stored: list[Row]
    kept: list[Row]
    """The stored rows that aren't to be trained again."""
    capacity: Capacity | None
    """Unknown for a cluster that isn't joined yet."""

    @property
    def runs(self) -> int:
        return sum(self.runs_of(name) for name in self.sweep.studies)

    @property
    def runs_left(self) -> int:
        return self.runs - sum(self.runs_done(name) for name in self.sweep.studies)

    @property
    def again(self) -> list[Row]:
        """The complete rows, as they are stored, whose runs are to be trained again."""
        marked = (row for row in self.stored if TRAIN_AGAIN in row)
        return [{key: row[key] for key in row if key != TRAIN_AGAIN} for row in marked]

    def stored_of(self, study: str) -> list[Row]:
        return [row for row in self.stored if row["study"] == study]

    def runs_of(self, study: str) -> int:
        """How many runs the study will have. Asking for fewer trials removes no stored one."""
        spec = self.sweep.studies[study]
        beyond = {row["trial"] for row in self.stored_of(study) if row["trial"] >= spec.trials}
        return (spec.trials + len(beyond)) * len(spec.seeds)

    def runs_done(self, study: str) -> int:
        return sum(row["study"] == study for row in self.kept)


def make_plan(
    asked: SweepSpec,
    folder: SweepFolder,
    address: str | None,
    retry_failed: bool,
    tried: Collection[str] = (),
) -> Plan:
    """Set the asked sweep against its stored results. Raises `InputError` if they don't fit.

    A sweep with nothing else to do trains again the runs of its fronts whose weights were deleted,
    but for those with an id in `tried`.
    """
    asked = with_shared_metrics(asked)
    sweep, stored = asked, []
    if folder.exists():
        stored = _with_uncounted_marked(folder, asked, retry_failed)
        fruitless = asked.studies.keys() - {r["study"] for r in stored if r["status"] == COMPLETE}
        sweep = resumed(asked, folder.manifest().studies, fruitless, retry_failed)
    elif folder.table_path("runs").exists():
        raise InputError(
            f"{folder.path}: holds results but no {folder.manifest_path.name}; "
            "restore that file, or start a new sweep with --name"
        )
    check_reweighting(sweep, folder.manifest().studies if folder.exists() else {})
    capacity = embedded_capacity() if needs_own_cluster(address) else None
    if capacity:
        capacity.check(sweep)

    def plan_of(rows: list[Row]) -> Plan:
        kept = [row for row in rows if stands(row, sweep.studies.get(row["study"]), retry_failed)]
        return Plan(with_companions_sized(sweep, rows, kept), rows, kept, capacity)

    plan = plan_of(stored)
    unfinished = [
        study for name, study in sweep.studies.items() if plan.runs_done(name) < plan.runs_of(name)
    ]
    if stored and not unfinished:
        lacking = front_runs_without_weights(folder, stored, sweep.studies).difference(tried)
        return plan_of(_marked(stored, lacking))
    return plan_of(with_needed_figures(folder, stored, unfinished)) if stored else plan


def _with_uncounted_marked(folder: SweepFolder, asked: SweepSpec, retry_failed: bool) -> list[Row]:
    """The stored rows. Those of the asked studies that lack counts wait for `--retry-failed`."""
    rows = folder.runs()
    uncounted = runs_without_counts(folder, (row for row in rows if row["study"] in asked.studies))
    if uncounted and not retry_failed:
        raise lost_counts(folder, min(uncounted))
    return _marked(rows, uncounted)


def _marked(rows: list[Row], run_ids: Collection[str]) -> list[Row]:
    return [row | {TRAIN_AGAIN: True} if row["run_id"] in run_ids else row for row in rows]
