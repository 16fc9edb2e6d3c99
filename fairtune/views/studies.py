"""Studies as terminal tables: what they found, and how far along they are."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from fairtune.core.text import counted, figure, setting_text
from fairtune.selection.candidates import Solution, Trial, in_grid_order, trials_of
from fairtune.selection.fronts import own_front
from fairtune.spec.model import StudySpec
from fairtune.store.runs import COMPLETE, FAILED, STOPPED, StoredRun
from fairtune.views.console import show_table
from fairtune.views.tables import Cell, Table

_CAUSES_SHOWN = 10


def show_grid(study: StudySpec, runs: Sequence[StoredRun]) -> None:
    """Print every trial of a grid or a companion, as mean ± standard deviation over seeds."""
    trials = trials_of(runs, {study.name: study})
    if not trials:
        return
    trials = in_grid_order(trials) if study.is_grid else trials
    # Short runs are a count of steps as much as of epochs, so the table gives both.
    settings = list(dict.fromkeys([*study.space, *({"epochs"} & study.settings.keys())]))
    columns = [(split, name) for split in ("val", "test") for name in study.searched.objectives]
    remarks = [remark_on(trial) for trial in trials]

    def cells(trial: Trial, remark: str) -> list[object]:
        figures = [
            figure(getattr(trial, split).get(name), trial.spread(split, name))
            if trial.is_complete
            else "-"
            for split, name in columns
        ]
        steps = trial.run.steps or "-"
        values = [setting_text(trial.settings[key]) for key in settings]
        return [*values, steps, *figures, *([remark] if any(remarks) else [])]

    seeds = counted(len(study.seeds), "seed")
    over = f"mean ± standard deviation over {seeds}" if len(study.seeds) > 1 else seeds
    headers = [*settings, "steps", *(f"{split} {name}" for split, name in columns)]
    show_table(
        f"Study {study.name} ({over})",
        [*headers, *(["note"] if any(remarks) else [])],
        map(cells, trials, remarks),
    )


def remark_on(trial: Solution) -> str:
    """Why a trial can't be chosen, or nothing."""
    if failed := sum(run.status == FAILED for run in trial.runs):
        return f"{counted(failed, 'seed')} failed"
    if not trial.is_complete:
        return "stopped early" if any(run.status == STOPPED for run in trial.runs) else "unfinished"
    return "" if trial.run.deployable else "needs the bias as an input"


def show_standing(title: str, studies: Mapping[str, StudySpec], runs: Sequence[StoredRun]) -> None:
    """Print each study's runs by status, and why any failed."""
    for table in standing_tables(title, studies, runs):
        show_table(table.title, table.headers, table.rows)


def standing_tables(
    title: str, studies: Mapping[str, StudySpec], runs: Sequence[StoredRun]
) -> Iterator[Table]:
    """Each study's runs by status, and why any failed."""
    shown = [
        COMPLETE,
        FAILED,
        *([STOPPED] if any(run.status == STOPPED for run in runs) else []),
    ]

    def cells(study: StudySpec) -> list[Cell]:
        trials = trials_of(runs, {study.name: study})
        statuses = Counter(run.status for trial in trials for run in trial.runs)
        planned = len({*range(study.trials), *(trial.number for trial in trials)})
        return [
            study.name,
            "grid" if study.is_grid else study.sampler,
            planned,
            len(study.seeds),
            *(statuses[status] for status in shown),
            planned * len(study.seeds) - statuses.total(),
            len(own_front(trials, study.searched.objectives)),
        ]

    headers = ["study", "sampler", "trials", "seeds", *shown, "to do", "on front"]
    yield Table("standing", title, headers, list(map(cells, studies.values())))
    causes = Counter(run.error for run in runs if run.status == FAILED and run.study in studies)
    if causes:
        listed = [[count, error] for error, count in causes.most_common(_CAUSES_SHOWN)]
        yield Table(
            "failures", "Failures (--retry-failed runs them again)", ["runs", "cause"], listed
        )
