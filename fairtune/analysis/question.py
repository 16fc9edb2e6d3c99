"""What is asked of a sweep: `pareto`'s options, checked against the results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fairtune.analysis.fronts import Objectives
from fairtune.analysis.pareto_testing import is_certifiable
from fairtune.analysis.selection import matching, named_studies
from fairtune.analysis.trials import Trial, trials_of
from fairtune.errors import FairtuneError, InputError
from fairtune.limits import Limit
from fairtune.metrics import DIRECTIONS, Direction, direction_of, is_fraction
from fairtune.spec.model import StudySpec
from fairtune.spec.places import Place
from fairtune.store.snapshot import Snapshot

_NO_LABELS = "no val instance has a label of its own"
_MAX_CONFIDENCE = 0.9999


@dataclass(frozen=True)
class Options:
    """As the user gave them."""

    metric: str
    against: str | None = None
    maximum: float | None = None
    limits: Sequence[str] = ()
    confidence: float | None = None
    studies: Sequence[str] = ()
    where: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Question:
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

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys([*self.objectives, *(limit.metric for limit in self.limits)]))


def ask(stored: Snapshot, options: Options) -> Question:
    sweep, studies = stored.folder.name, stored.manifest.studies
    directions = _directions(studies.values(), stored.measured)
    names = list(dict.fromkeys([*directions, *stored.measured]))
    metric = _ranked_metric("--metric", options.metric, names, directions)
    against = options.against and _ranked_metric("--against", options.against, names, directions)
    with Place("--max").blamed():
        limits = [] if options.maximum is None else [Limit(metric, "<=", options.maximum)]
        _check_fractions(limits)
    with Place("--limit").blamed():
        limits += [Limit.parse(text, names) for text in options.limits]
        _check_fractions(limits)
    if options.confidence is not None:
        _check_confidence(options.confidence, limits)

    selected = named_studies(studies, options.studies)
    trials = trials_of(stored.rows, selected)
    if not any(trial.is_complete for trial in trials):
        raise FairtuneError(f"no trial of {sweep} is complete; see `fairtune status`")
    trials = matching(trials, options.where)
    complete = [trial for trial in trials if trial.is_complete]
    if not complete:
        raise FairtuneError(f"none of the selected trials of {sweep} is complete")
    notices = []
    if not against and not _is_measured("accuracy", complete):
        others = [
            name for name in ["bag_accuracy", *complete[0].study.objectives] if name != metric
        ]
        against = next((name for name in others if _is_measured(name, complete)), "bag_accuracy")
        notices.append(f"{_NO_LABELS}, so accuracy is null and the front is on {against}")
    against = against or "accuracy"
    if metric == against:
        raise InputError(f"--metric: a front needs two metrics, and --against is {metric} too")
    question = Question(
        metric=metric,
        against=against,
        objectives={against: directions[against], metric: directions[metric]},
        limits=list(dict.fromkeys(limits)),
        confidence=options.confidence,
        studies=list(selected) if options.studies else [],
        where=options.where,
        trials=trials,
        notices=notices,
    )
    _check_measured(question.metrics, complete, sweep)
    return question


def _ranked_metric(
    option: str, written: str, names: Sequence[str], directions: Mapping[str, Direction]
) -> str:
    metric = Place(option).match("metric", written, names)
    if metric not in directions:
        raise InputError(
            f"{option}: no study has {metric} among its objectives, so it isn't known whether "
            f"higher or lower is better; it can still be limited, as in --limit '{metric}<=1'"
        )
    return metric


def _check_fractions(limits: Sequence[Limit]) -> None:
    for limit in limits:
        if is_fraction(limit.metric):
            limit.check_fraction()


def _check_confidence(confidence: float, limits: Sequence[Limit]) -> None:
    if not 0.5 <= confidence <= _MAX_CONFIDENCE:
        raise InputError(
            f"--confidence: expected a fraction from 0.5 to {_MAX_CONFIDENCE}, such as 0.95, "
            f"got {confidence:g}"
        )
    if not limits:
        raise InputError("--confidence: there is no limit to certify; add --max or --limit")
    for limit in limits:
        if not is_certifiable(limit):
            raise InputError(
                f"--confidence: {limit} can't be certified; only rd<=, eo<=, "
                "worst_group_accuracy>= and accuracy>= can"
            )


def _is_measured(metric: str, trials: Sequence[Trial]) -> bool:
    return any(trial.val.get(metric) is not None for trial in trials)


def _check_measured(metrics: Sequence[str], complete: Sequence[Trial], sweep: str) -> None:
    for metric in metrics:
        if not _is_measured(metric, complete):
            defined = [name for name, value in complete[0].val.items() if value is not None]
            if metric not in complete[0].val:
                why = "its runs don't report it"
            elif _is_measured("accuracy", complete):
                why = "a cell that it needs is empty"
            else:
                why = _NO_LABELS
            raise InputError(
                f"{metric} is undefined on the val data of {sweep}: {why}; "
                f"choose from: {', '.join(defined)}"
            )


def _directions(studies: Iterable[StudySpec], measured: Iterable[str]) -> dict[str, Direction]:
    """A trainer's own number has a direction only where a study's objectives give it one."""
    known = {name: way for name in measured if (way := direction_of(name))}
    declared = {name: way for study in studies for name, way in study.objectives.items()}
    return DIRECTIONS | known | declared
