"""Making sure that a run which two studies share has the figures that each of them needs."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic import ValidationError

from fairtune.metrics import BUILT_IN, Metric
from fairtune.metrics.catalog import is_always_measured
from fairtune.selection.evaluation import lacks_figure, with_figures
from fairtune.selection.metric_names import check_name_is_free
from fairtune.spec.model import Choice, StudySpec, SweepSpec
from fairtune.spec.runs import RunSpec
from fairtune.store.folder import SweepFolder
from fairtune.store.runs import StoredRun
from fairtune.store.snapshot import MissingScoresError, Snapshot


def with_shared_metrics(sweep: SweepSpec) -> SweepSpec:
    """Give each study the user's metrics of all studies that it may share runs with.

    Raises `InputError` if two metrics have one name, since they would have one column.
    """
    studies = sweep.studies.values()
    BUILT_IN.with_files(code for study in studies for code in study.metric_code)

    def shared(study: StudySpec) -> StudySpec:
        alike = (each for each in (study, *studies) if _may_share_runs(each, study))
        plugins = {(each.name, each.digest): each for other in alike for each in other.metrics}
        return study.model_copy(update={"metrics": tuple(plugins.values())})

    return sweep.model_copy(update={"studies": {each.name: shared(each) for each in studies}})


def with_needed_figures(
    folder: SweepFolder, runs: list[StoredRun], studies: Sequence[StudySpec]
) -> list[StoredRun]:
    """The stored runs, with the figures derived that these studies need of runs they may reuse.

    Raises `InputError` where that takes scores which weren't kept.
    """
    if not any(study.metrics or _later_metrics(study) for study in studies):
        return runs
    stored = Snapshot(folder)
    for study in studies:
        for code in study.metric_code:
            check_name_is_free(stored, code, runs)
        measured = {run.run_id for run in runs if run.study == study.name}
        metrics = _later_metrics(study)
        reusable = [
            run
            for run in runs
            if run.run_id not in measured
            and any(lacks_figure(run, name, metric) for name, metric in metrics.items())
            and _may_ask_for(study, run, stored.studies[run.study])
        ]
        try:
            filled = {run.key: run for run in with_figures(stored, reusable, metrics)}
        except MissingScoresError as error:
            raise MissingScoresError(
                f"study {study.name} may reuse stored runs of {folder.name}, but {error}"
            ) from None
        runs = [filled.get(run.key, run) for run in runs]
    return runs


def _later_metrics(study: StudySpec) -> dict[str, Metric]:
    """The study's objectives and limited metrics that a stored run may have no column for."""
    catalog = BUILT_IN.with_files(study.metric_code)
    needed = {name: catalog[name] for name in study.needed_metrics}
    return {name: each for name, each in needed.items() if not is_always_measured(name, each)}


def _may_share_runs(first: StudySpec, second: StudySpec) -> bool:
    return (first.trainer, first.data_contents) == (second.trainer, second.data_contents)


def _may_ask_for(study: StudySpec, run: StoredRun, its_study: StudySpec) -> bool:
    """Whether the run is the study's at some point of its space."""
    if not _may_share_runs(study, its_study) or run.seed not in study.seeds:
        return False
    point = {}
    for key, each in study.space.items():
        value = run.setting(key)
        is_within = (
            value in each.values
            if isinstance(each, Choice)
            else isinstance(value, int | float) and each.low <= value <= each.high
        )
        # Outside the space, the run is still the same if it makes no use of that setting.
        point[key] = each.as_written(value) if is_within else each.typical()
    with suppress(ValidationError):
        return bool(RunSpec.of(study, point, run.seed).id == run.run_id)
    return False
