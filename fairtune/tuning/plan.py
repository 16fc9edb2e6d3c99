"""What a sweep would run. Nothing is started or written."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from fairtune.core.errors import InputError
from fairtune.spec.model import SweepSpec
from fairtune.spec.resume import check_reweighting, resumed
from fairtune.store.folder import SweepFolder
from fairtune.store.runs import StoredRun
from fairtune.tuning.scheduling.best_seeds import with_companions_sized
from fairtune.tuning.scheduling.retention import front_runs_without_weights
from fairtune.tuning.stored_figures import with_needed_figures, with_shared_metrics


@dataclass(frozen=True)
class Plan:
    """A sweep as it will run, beside what is stored of it already."""

    sweep: SweepSpec
    stored: list[StoredRun]
    kept: list[StoredRun]
    """The stored runs that aren't to be trained again."""

    @property
    def runs(self) -> int:
        return sum(self.runs_of(name) for name in self.sweep.studies)

    @property
    def runs_left(self) -> int:
        return self.runs - sum(self.runs_done(name) for name in self.sweep.studies)

    @property
    def again(self) -> list[StoredRun]:
        """The complete runs, as they are stored, that are to be trained again."""
        marked = (run for run in self.stored if run.train_again)
        return [replace(run, train_again=False) for run in marked]

    def stored_of(self, study: str) -> list[StoredRun]:
        return [run for run in self.stored if run.study == study]

    def runs_of(self, study: str) -> int:
        """How many runs the study will have. Asking for fewer trials removes no stored one."""
        spec = self.sweep.studies[study]
        beyond = {run.trial for run in self.stored_of(study) if run.trial >= spec.trials}
        return (spec.trials + len(beyond)) * len(spec.seeds)

    def runs_done(self, study: str) -> int:
        return sum(run.study == study for run in self.kept)


def make_plan(
    asked: SweepSpec,
    folder: SweepFolder,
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
        fruitless = asked.studies.keys() - {r.study for r in stored if r.is_complete}
        sweep = resumed(asked, folder.manifest().studies, fruitless, retry_failed)
    elif folder.table_path("runs").exists():
        raise InputError(
            f"{folder.path}: holds results but no {folder.manifest_path.name}; "
            "restore that file, or start a new sweep with --name"
        )
    check_reweighting(sweep, folder.manifest().studies if folder.exists() else {})

    def plan_of(runs: list[StoredRun]) -> Plan:
        kept = [run for run in runs if run.stands(sweep.studies.get(run.study), retry_failed)]
        return Plan(with_companions_sized(sweep, runs, kept), runs, kept)

    plan = plan_of(stored)
    unfinished = [
        study for name, study in sweep.studies.items() if plan.runs_done(name) < plan.runs_of(name)
    ]
    if stored and not unfinished:
        lacking = front_runs_without_weights(folder, stored, sweep.studies).difference(tried)
        return plan_of(_marked(stored, lacking))
    return plan_of(with_needed_figures(folder, stored, unfinished)) if stored else plan


def _with_uncounted_marked(
    folder: SweepFolder, asked: SweepSpec, retry_failed: bool
) -> list[StoredRun]:
    """The stored runs. Those of the asked studies that lack counts wait for `--retry-failed`."""
    runs = folder.runs()
    uncounted = folder.runs_without_counts(run for run in runs if run.study in asked.studies)
    if uncounted and not retry_failed:
        raise folder.lost_counts(min(uncounted))
    return _marked(runs, uncounted)


def _marked(runs: list[StoredRun], run_ids: Collection[str]) -> list[StoredRun]:
    return [replace(run, train_again=True) if run.run_id in run_ids else run for run in runs]
