"""What is asked of a sweep: `pareto`'s options, checked against the results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fairtune.analysis.evaluations import own_numbers, with_figures
from fairtune.analysis.fronts import Objectives
from fairtune.analysis.names import MetricNames
from fairtune.analysis.selection import matching, named_studies
from fairtune.analysis.trials import Trial, trials_of
from fairtune.data.dataset import SHOWN
from fairtune.errors import FairtuneError, InputError
from fairtune.limits import Limit, check_bound
from fairtune.metrics import BUILT_IN, Catalog, Direction, Metric
from fairtune.metrics.catalog import DEFAULT_AGAINST
from fairtune.spec.model import StudySpec
from fairtune.spec.places import Place
from fairtune.store.rows import Row
from fairtune.store.snapshot import Snapshot

_NO_LABELS = "no val instance has a label of its own"
_MAX_CONFIDENCE = 0.9999


@dataclass(frozen=True)
class Options:
    """The options of `pareto`, as the user gave them."""

    metric: str
    against: str | None = None
    maximum: float | None = None
    limits: Sequence[str] = ()
    confidence: float | None = None
    studies: Sequence[str] = ()
    where: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Question:
    """Checked options, with the trials that they select and the metrics that they name."""

    metric: str
    against: str
    objectives: Objectives
    """`against`, then `metric`."""
    limits: list[Limit]
    confidence: float | None
    studies: list[str]
    where: Mapping[str, Any]
    trials: list[Trial] = field(repr=False)
    """Those that `studies` and `where` select."""
    notices: list[str]
    catalog: Catalog = field(repr=False)
    files: Mapping[str, str]
    """By a metric's name, the reference to its file, where the options gave one."""
    sources: Mapping[str, str]
    """By the name of a user's metric, the hash of its file."""

    @property
    def metrics(self) -> list[str]:
        """The names of the objectives and of the limited metrics."""
        return list(dict.fromkeys([*self.objectives, *(limit.metric for limit in self.limits)]))

    @property
    def records(self) -> dict[str, Metric]:
        """The record of each of `metrics`."""
        return {name: self.catalog[name] for name in self.metrics}


def ask(stored: Snapshot, options: Options, may_import: bool = True) -> Question:
    """Check the options against the results, and derive the figures that runs have no column for.

    Unless it `may_import`, no file of the user's is run.
    """
    sweep, studies = stored.folder.name, stored.manifest.studies
    selected = named_studies(studies, options.studies)
    trials = _selected_trials(stored, selected, options.where)
    complete = [trial for trial in trials if trial.is_complete]
    names = MetricNames(stored, [row for trial in complete for row in trial.rows], may_import)
    with Place("--metric").blamed():
        metric = names.name_of(options.metric)
    with Place("--against").blamed():
        against = options.against and names.name_of(options.against)
    limits = _limits(options, metric, names)
    if options.confidence is not None:
        _check_confidence(options.confidence, limits, names.catalog)
    notices = []
    if not against:
        against = names.name_of(_usual_against(metric, complete))
        if against != (usual := DEFAULT_AGAINST[0].name):
            notices.append(f"{_NO_LABELS}, so {usual} is null and the front is on {against}")
    objectives = {
        name: _direction(option, names.catalog[name], selected.values(), studies.values())
        for option, name in (("--against", against), ("--metric", metric))
    }
    if metric == against:
        raise InputError(f"--metric: a front needs two metrics, and --against is {metric} too")
    question = Question(
        metric=metric,
        against=against,
        objectives=objectives,
        limits=limits,
        confidence=options.confidence,
        studies=list(selected) if options.studies else [],
        where=options.where,
        trials=trials,
        notices=notices,
        catalog=names.catalog,
        files=names.files,
        sources=names.sources,
    )
    question = _with_own_numbers_apart(_with_derived_figures(question, stored))
    _check_measured(question, sweep)
    return question


def _selected_trials(
    stored: Snapshot, studies: Mapping[str, StudySpec], where: Mapping[str, Any]
) -> list[Trial]:
    trials = trials_of(stored.rows, studies)
    if not any(trial.is_complete for trial in trials):
        raise FairtuneError(f"no trial of {stored.folder.name} is complete; see `fairtune status`")
    trials = matching(trials, where)
    if not any(trial.is_complete for trial in trials):
        raise FairtuneError(f"none of the selected trials of {stored.folder.name} is complete")
    return trials


def _limits(options: Options, metric: str, names: MetricNames) -> list[Limit]:
    limits = []
    if options.maximum is not None:
        with Place("--max").blamed():
            check_bound(names.catalog[metric], options.maximum)
            limits.append(Limit(metric, "<=", options.maximum))
    for text in options.limits:
        with Place("--limit").blamed():
            limits.append(limit := Limit.parse(text, names.name_of))
            check_bound(names.catalog[limit.metric], limit.bound)
    return list(dict.fromkeys(limits))


def _usual_against(metric: str, complete: Sequence[Trial]) -> str:
    usual, *others = (each.name for each in DEFAULT_AGAINST)
    others = [name for name in (*others, *complete[0].study.objectives) if name != metric]
    return next((name for name in (usual, *others) if _is_measured(name, complete)), usual)


def _direction(
    option: str, metric: Metric, selected: Iterable[StudySpec], studies: Iterable[StudySpec]
) -> Direction:
    """A trainer's own number has a direction only where a study's objectives give it one."""

    def stated(among: Iterable[StudySpec]) -> Direction | None:
        return {k: way for study in among for k, way in study.objectives.items()}.get(metric.name)

    if direction := stated(selected) or metric.direction or stated(studies):
        return direction
    raise InputError(
        f"{option}: no study has {metric.name} among its objectives, so it isn't known whether "
        f"higher or lower is better; it can still be limited, as in --limit '{metric.name}<=1'"
    )


def _check_confidence(confidence: float, limits: Sequence[Limit], catalog: Catalog) -> None:
    if not 0.5 <= confidence <= _MAX_CONFIDENCE:
        raise InputError(
            f"--confidence: expected a fraction from 0.5 to {_MAX_CONFIDENCE}, such as 0.95, "
            f"got {confidence:g}"
        )
    if not limits:
        raise InputError("--confidence: there is no limit to certify; add --max or --limit")
    for limit in limits:
        metric = catalog[limit.metric]
        if metric.test is None or limit.operator != metric.operator:
            tested = [each for each in catalog.metrics if catalog[each.name].test]
            *others, last = (f"{each.name}{each.operator}" for each in tested)
            why = "" if metric.test else f", since {metric.name} has no test"
            raise InputError(
                f"--confidence: {limit} can't be certified{why}; only {', '.join(others)} and "
                f"{last} can"
            )


def _with_derived_figures(question: Question, stored: Snapshot) -> Question:
    rows = [row for trial in question.trials if trial.is_complete for row in trial.rows]
    filled = iter(with_figures(stored, rows, question.records))
    trials = [
        Trial(trial.study, [next(filled) for _ in trial.rows]) if trial.is_complete else trial
        for trial in question.trials
    ]
    return replace(question, trials=trials)


def _with_own_numbers_apart(question: Question) -> Question:
    """Where one trainer's own number has a metric's name, other runs' metric isn't that number."""
    hidden: dict[str, set[str]] = {
        name: set() for name in question.metrics if name in question.catalog.own_numbers
    }

    def apart(row: Row) -> Row:
        for name in hidden.keys() - own_numbers(row):
            if row.get(f"val_{name}") is not None:
                hidden[name].add(row["study"])
                row = row | {f"{split}_{name}": None for split in SHOWN}
        return row

    if not hidden:
        return question
    trials = [Trial(trial.study, list(map(apart, trial.rows))) for trial in question.trials]
    notices = [
        f"{name} is a trainer's own number here, and so not the metric of that name in "
        f"{', '.join(sorted(studies))}; ask about that with --study"
        for name, studies in hidden.items()
        if studies
    ]
    return replace(question, trials=trials, notices=[*question.notices, *notices])


def _is_measured(metric: str, trials: Sequence[Trial]) -> bool:
    return any(trial.val.get(metric) is not None for trial in trials)


def _check_measured(question: Question, sweep: str) -> None:
    complete = [trial for trial in question.trials if trial.is_complete]
    for name, metric in question.records.items():
        if not _is_measured(name, complete):
            defined = [each for each, value in complete[0].val.items() if value is not None]
            if name not in complete[0].val:
                why = "its runs don't report it"
            elif "labels" in metric.needs and not _is_measured(DEFAULT_AGAINST[0].name, complete):
                why = _NO_LABELS
            elif "bags" in metric.needs:
                why = "it needs bags"
            elif metric.plain_name not in BUILT_IN.names:
                why = "it gave no figure"
            else:
                why = "a cell that it needs is empty"
            raise InputError(
                f"{name} is undefined on the val data of {sweep}: {why}; "
                f"choose from: {', '.join(defined)}"
            )
