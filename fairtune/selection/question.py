"""What is asked of a sweep: `pareto`'s options, checked against the results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fairtune.core.errors import Caution, InputError
from fairtune.data.dataset import SHOWN
from fairtune.metrics import Catalog, Direction, Metric
from fairtune.metrics.catalog import DEFAULT_AGAINST
from fairtune.metrics.limits import Limit, check_bound
from fairtune.metrics.undefined import is_measurable, why_undefined
from fairtune.rules.goal import can_be_fitted
from fairtune.selection.defaults import adjusting_study, with_defaults
from fairtune.selection.evaluations import counts_of, evaluation_of, own_numbers, with_figures
from fairtune.selection.fronts import Objectives
from fairtune.selection.names import MetricNames
from fairtune.selection.options import Options
from fairtune.selection.selection import NothingCompleteError, matching, named_studies
from fairtune.selection.trials import Trial, trials_of, with_most_seeds
from fairtune.spec.model import StudySpec
from fairtune.spec.places import Place
from fairtune.spec.steering import is_set_by_rules
from fairtune.store.rows import Row
from fairtune.store.snapshot import Snapshot

_NO_LABELS = "no val instance has a label of its own"
_MAX_CONFIDENCE = 0.9999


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
    adjust: bool | None = None
    """Whether runs get decision rules. None leaves it to each study."""
    by_group: bool = False
    """Whether rules may read each row's true group."""

    def adjusts(self, study: StudySpec) -> bool:
        """Whether the study's candidates are (run, rule) pairs."""
        return study.adjust if self.adjust is None else self.adjust

    def loss_of(self, trial: Trial) -> float:
        """A rankable trial's val figure in `against`, signed so that lower is better."""
        return (1 if self.objectives[self.against] == "min" else -1) * (
            trial.val[self.against] or 0
        )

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
    studies = stored.manifest.studies
    selected = named_studies(studies, options.studies)
    trials = _selected_trials(stored, selected, options.where)
    complete = [trial for trial in trials if trial.is_complete]
    names = MetricNames(stored, [row for trial in complete for row in trial.rows], may_import)
    options = with_defaults(options, adjusting_study(selected.values()), names)
    if options.by_group and options.adjust is False:
        raise InputError("--by-group makes decision rules, so leave out --no-adjust")
    with Place("--metric").blamed():
        metric = names.name_of(options.metric)
    with Place("--against").blamed():
        against = options.against and names.name_of(options.against)
    limits = _limits(options, metric, names)
    if options.confidence is not None:
        _check_confidence(options.confidence, limits, names.catalog)
    notices = _backward_limits(options, names.catalog[metric]) or _against_fairness(
        limits, names.catalog
    )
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
        adjust=options.by_group or options.adjust,
        by_group=options.by_group,
    )
    question = _with_own_numbers_apart(_with_derived_figures(question, stored))
    question = _without_impossible_rules(question, stored)
    _check_measured(question, stored)
    return question


def tested_by(limit: Limit, catalog: Catalog) -> Metric:
    """The limit's metric, with the test of a limit on that side if it has one."""
    return catalog[limit.metric].for_limit(limit.operator)


def _without_impossible_rules(question: Question, stored: Snapshot) -> Question:
    """Where rules can't answer the question, refuse if they were asked for, or else do without."""
    adjusted = {
        trial.study.name: trial.rows[0]
        for trial in question.trials
        if trial.is_complete and question.adjusts(trial.study)
    }
    if not adjusted:
        return question
    classes = max(
        len(counts_of(stored, row, "val").vocabulary.classes) for row in adjusted.values()
    )
    reported = [name for name, metric in question.records.items() if not metric.is_computed]
    if classes > 2:
        why = f"decision rules need two classes, and the data has {classes}"
    elif reported:
        why = f"the trainer reports {reported[0]} itself, so it isn't known under a decision rule"
    elif not is_set_by_rules(question.catalog[question.against]):
        why = f"no decision rule changes {question.against}, so none is best in it"
    else:
        return question
    if question.adjust:
        raise InputError(f"{'--by-group' if question.by_group else '--adjust'}: {why}")
    notice = f"{why}; the runs are compared as they predict by themselves"
    return replace(question, adjust=False, notices=[*question.notices, notice])


def _backward_limits(options: Options, metric: Metric) -> list[str]:
    """Warn of a limit that rules out the good figures."""
    if options.maximum is not None and metric.direction == "max" and options.minimum is None:
        given, better, meant = "--max", "higher", "--min"
    elif options.minimum is not None and metric.is_gap and options.maximum is None:
        given, better, meant = "--min", "lower", "--max"
    else:
        return []
    return [
        Caution(
            f"{better} is better in {metric.name}, so {given} rules out the best models; "
            f"did you mean {meant}?"
        )
    ]


def _against_fairness(limits: Sequence[Limit], catalog: Catalog) -> list[str]:
    """Warn of a limit on a comparison of groups that only its unfair side has."""
    by_group = [limit for limit in limits if catalog[limit.metric].by_attribute]
    fair = {each.metric for each in by_group if each.operator == catalog[each.metric].operator}
    return [
        Caution(
            f"{limit} rules out the fairest models; did you mean "
            f"{replace(limit, operator=catalog[limit.metric].operator)}?"
        )
        for limit in by_group
        if limit.metric not in fair
    ]


def _selected_trials(
    stored: Snapshot, studies: Mapping[str, StudySpec], where: Mapping[str, Any]
) -> list[Trial]:
    trials = with_most_seeds(trials_of(stored.rows, studies))
    if not any(trial.is_complete for trial in trials):
        named = f"study {', '.join(studies)}"
        what = stored.folder.name if studies.keys() == stored.manifest.studies.keys() else named
        raise NothingCompleteError(f"no trial of {what} is complete; see `fairtune status`", trials)
    trials = matching(trials, where)
    if not any(trial.is_complete for trial in trials):
        problem = f"none of the selected trials of {stored.folder.name} is complete"
        raise NothingCompleteError(problem, trials)
    return trials


def _limits(options: Options, metric: str, names: MetricNames) -> list[Limit]:
    limits = []
    if options.maximum is not None:
        with Place("--max").blamed():
            check_bound(names.catalog[metric], options.maximum)
            limits.append(Limit(metric, "<=", options.maximum))
    if options.minimum is not None:
        with Place("--min").blamed():
            check_bound(names.catalog[metric], options.minimum)
            limits.append(Limit(metric, ">=", options.minimum))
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
        if tested_by(limit, catalog).test is None:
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


def _check_measured(question: Question, stored: Snapshot) -> None:
    complete = [trial for trial in question.trials if trial.is_complete]
    # One of a rule's many thresholds may define what a run's own leaves undefined.
    has_rules = any(question.adjusts(trial.study) for trial in complete)
    may_be_defined = has_rules and _is_measured(DEFAULT_AGAINST[0].name, complete)
    for name, metric in question.records.items():
        if _is_measured(name, complete):
            continue
        val = evaluation_of(stored, complete[0].rows[0], "val", [])
        if may_be_defined and can_be_fitted(metric) and is_measurable(metric, val):
            continue
        if name not in complete[0].val:
            why = "its runs don't report it"
        else:
            why = why_undefined(metric, val, "val")
        defined = [each for each, value in complete[0].val.items() if value is not None]
        raise InputError(
            f"{name} is undefined on the val data of {stored.folder.name}: {why}; "
            f"choose from: {', '.join(defined)}"
        )
