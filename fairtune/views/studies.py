"""Studies as terminal tables: what they found, and how far along they are."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from fairtune.core.text import counted, figure, setting_text
from fairtune.selection.fronts import own_front
from fairtune.selection.trials import Trial, in_grid_order, trials_of
from fairtune.spec.model import StudySpec
from fairtune.store.rows import COMPLETE, FAILED, STOPPED, Row
from fairtune.views.console import show_table
from fairtune.views.tables import Cell, Table

_CAUSES_SHOWN = 10


def show_grid(study: StudySpec, rows: Sequence[Row]) -> None:
    """Print every trial of a grid or a companion, as mean ± standard deviation over seeds."""
    trials = trials_of(rows, {study.name: study})
    if not trials:
        return
    trials = in_grid_order(trials) if study.is_grid else trials
    # Short runs are a count of steps as much as of epochs, so the table gives both.
    settings = list(dict.fromkeys([*study.space, *({"epochs"} & study.settings.keys())]))
    columns = [(split, name) for split in ("val", "test") for name in study.searched.objectives]
    remarks = [remark_on(trial) for trial in trials]

    def cells(trial: Trial, remark: str) -> list[object]:
        figures = [
            figure(getattr(trial, split).get(name), trial.spread(f"{split}_{name}"))
            if trial.is_complete
            else "-"
            for split, name in columns
        ]
        steps = trial.rows[0]["steps"] or "-"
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


def remark_on(trial: Trial) -> str:
    """Why a trial can't be chosen, or nothing."""
    if failed := sum(row["status"] == FAILED for row in trial.rows):
        return f"{counted(failed, 'seed')} failed"
    if not trial.is_complete:
        return "stopped early" if trial.is_stopped else "unfinished"
    return "" if trial.rows[0]["deployable"] else "needs the bias as an input"


def show_standing(title: str, studies: Mapping[str, StudySpec], rows: Sequence[Row]) -> None:
    """Print each study's runs by status, and why any failed."""
    for table in standing_tables(title, studies, rows):
        show_table(table.title, table.headers, table.rows)


def standing_tables(
    title: str, studies: Mapping[str, StudySpec], rows: Sequence[Row]
) -> Iterator[Table]:
    """Each study's runs by status, and why any failed."""
    shown = [
        COMPLETE,
        FAILED,
        *([STOPPED] if any(row["status"] == STOPPED for row in rows) else []),
    ]

    def cells(study: StudySpec) -> list[Cell]:
        trials = trials_of(rows, {study.name: study})
        statuses = Counter(row["status"] for trial in trials for row in trial.rows)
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
    causes = Counter(
        row["error"] for row in rows if row["status"] == FAILED and row["study"] in studies
    )
    if causes:
        listed = [[count, error] for error, count in causes.most_common(_CAUSES_SHOWN)]
        yield Table(
            "failures", "Failures (--retry-failed runs them again)", ["runs", "cause"], listed
        )
