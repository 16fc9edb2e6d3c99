"""A sweep's fronts for one pair of metrics: what `fairtune pareto` shows."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from fairtune.analysis.floor import Floor, floor_of
from fairtune.analysis.fronts import (
    Objectives,
    choose,
    comparable_groups,
    front_of,
    hypervolume,
    is_constant,
    rankable,
)
from fairtune.analysis.selection import data_labels, matching, named_studies
from fairtune.analysis.trials import Trial, trials_of
from fairtune.errors import FairtuneError, InputError
from fairtune.limits import Limit
from fairtune.metrics import DIRECTIONS, Metrics
from fairtune.spec.places import Place
from fairtune.store.folder import SweepFolder

_NO_LABELS = "no val instance has a label of its own"


@dataclass(frozen=True)
class Candidate:
    """A trial, with its means over seeds."""

    study: str
    trial: int
    n_seeds: int
    params: dict[str, Any]
    val: Metrics
    test: Metrics
    swept: list[str]
    constant: bool
    deployable: bool

    @classmethod
    def of(cls, trial: Trial) -> "Candidate":
        return cls(
            study=trial.study.name,
            trial=trial.number,
            n_seeds=len(trial.rows),
            params=trial.settings,
            val=trial.val,
            test=trial.test,
            swept=list(trial.study.space),
            constant=is_constant(trial),
            deployable=trial.rows[0]["deployable"],
        )


@dataclass(frozen=True)
class Chosen(Candidate):
    run_id: str
    seed: int


@dataclass(frozen=True)
class StudyFront:
    study: str
    hypervolume: float
    front: list[Candidate]
    reference: bool
    n_trials: int
    data: dict[str, Any]


@dataclass(frozen=True)
class Comparison:
    """The trials that were scored on the same val and test data."""

    data: dict[str, Any]
    """The data settings that set these apart; empty if the sweep has no others."""
    studies: list[StudyFront]
    front: list[Candidate]
    floor: Floor
    trials: list[Trial] = field(repr=False)


@dataclass(frozen=True)
class Pareto:
    sweep: str
    description: str
    metric: str
    against: str
    limits: list[Limit]
    comparisons: list[Comparison]
    choice: Chosen | None
    notices: list[str]

    @property
    def studies(self) -> list[StudyFront]:
        return [study for comparison in self.comparisons for study in comparison.studies]

    @property
    def front(self) -> list[Candidate]:
        return [member for comparison in self.comparisons for member in comparison.front]

    def to_dict(self) -> dict[str, Any]:
        return {
            "sweep": self.sweep,
            "metric": self.metric,
            "against": self.against,
            "limits": [str(limit) for limit in self.limits],
            "studies": [asdict(study) for study in self.studies],
            "front": [asdict(member) for member in self.front],
            "choice": self.choice and asdict(self.choice),
            "floors": [{"data": each.data, **asdict(each.floor)} for each in self.comparisons],
        }


def find_pareto(
    folder: SweepFolder,
    metric: str,
    *,
    against: str | None = None,
    maximum: float | None = None,
    limits: Sequence[str] = (),
    studies: Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
) -> Pareto:
    metric = Place("--metric").match("metric", metric, DIRECTIONS)
    against = against and Place("--against").match("metric", against, DIRECTIONS)
    with Place("--max").blamed():
        bounds = [] if maximum is None else [Limit(metric, "<=", maximum)]
    with Place("--limit").blamed():
        bounds += [Limit.parse(text) for text in limits]

    manifest = folder.manifest()
    trials = trials_of(folder.runs(), named_studies(manifest.studies, studies))
    if not any(trial.is_complete for trial in trials):
        raise FairtuneError(f"no trial of {folder.name} is complete; see `fairtune status`")
    trials = matching(trials, where or {})
    notices = []
    if not against and _has_no_labels(trials):
        against = "bag_accuracy"
        notices.append(f"{_NO_LABELS}, so accuracy is null and the front is on {against}")
    against = against or "accuracy"
    if metric == against:
        raise InputError(f"--metric: a front needs two metrics, and --against is {metric} too")
    objectives = {against: DIRECTIONS[against], metric: DIRECTIONS[metric]}
    ranked = rankable(trials, objectives)
    used = [*objectives, *(limit.metric for limit in bounds)]
    _check_measured(trials, used, folder.name)

    groups = comparable_groups(ranked, used)
    labels = data_labels(groups)
    counts = folder.details("counts", [group[0].rows[0]["run_id"] for group in groups]).to_pylist()
    comparisons = [
        _compare(group, label, objectives, counts)
        for group, label in zip(groups, labels, strict=True)
    ]
    return Pareto(
        sweep=folder.name,
        description=manifest.description,
        metric=metric,
        against=against,
        limits=bounds,
        comparisons=comparisons,
        choice=_choice(comparisons, objectives, bounds) if bounds else None,
        notices=[*notices, *_left_out(trials, ranked, objectives)],
    )


def _compare(
    trials: list[Trial], data: dict[str, Any], objectives: Objectives, counts: list[dict[str, Any]]
) -> Comparison:
    studies = []
    for name in dict.fromkeys(trial.study.name for trial in trials):
        own = [trial for trial in trials if trial.study.name == name]
        front = front_of(own, objectives)
        members = [Candidate.of(trial) for trial in front]
        reference = own[0].study.reference
        studies.append(
            StudyFront(name, hypervolume(front, objectives), members, reference, len(own), data)
        )
    pooled = [Candidate.of(trial) for trial in front_of(_pool(trials), objectives)]
    own_counts = [row for row in counts if row["run_id"] == trials[0].rows[0]["run_id"]]
    return Comparison(data, studies, pooled, floor_of(own_counts, next(iter(objectives))), trials)


def _pool(trials: Sequence[Trial]) -> list[Trial]:
    """All but the references. Runs that several studies asked for stand once, under the first."""
    pooled: dict[frozenset[str], Trial] = {}
    for trial in trials:
        if not trial.study.reference:
            pooled.setdefault(frozenset(row["run_id"] for row in trial.rows), trial)
    return list(pooled.values())


def _choice(
    comparisons: list[Comparison], objectives: Objectives, limits: list[Limit]
) -> Chosen | None:
    contenders = [comparison for comparison in comparisons if comparison.front]
    if len(contenders) > 1:
        options = " ".join(
            "--where " + shlex.quote(f"{key}={'null' if value is None else value}")
            for key, value in contenders[0].data.items()
        )
        raise InputError(
            f"the trials were scored on {len(contenders)} different sets of val and test data, "
            f"so a choice needs one of them, such as {options or '--study NAME'}"
        )
    chosen = choose(_pool(contenders[0].trials), objectives, limits) if contenders else None
    if chosen is None:
        return None
    candidate, row = Candidate.of(chosen[0]), chosen[1]
    shared = {each.name: getattr(candidate, each.name) for each in fields(Candidate)}
    return Chosen(**shared, run_id=row["run_id"], seed=row["seed"])


def _has_no_labels(trials: Sequence[Trial]) -> bool:
    return all(trial.val.get("accuracy") is None for trial in trials if trial.is_complete)


def _check_measured(trials: Sequence[Trial], metrics: Sequence[str], sweep: str) -> None:
    complete = [trial for trial in trials if trial.is_complete]
    if not complete:
        raise FairtuneError(f"none of the selected trials of {sweep} is complete")
    for metric in metrics:
        if all(trial.val.get(metric) is None for trial in complete):
            defined = [name for name, value in complete[0].val.items() if value is not None]
            why = _NO_LABELS if _has_no_labels(trials) else "a cell that it needs is empty"
            raise InputError(
                f"{metric} is undefined on the val data of {sweep}: {why}; "
                f"choose from: {', '.join(defined)}"
            )


def _left_out(
    trials: Sequence[Trial], ranked: Sequence[Trial], objectives: Objectives
) -> list[str]:
    incomplete = sum(not trial.is_complete for trial in trials)
    reasons = {
        "a seed failed or has yet to run": incomplete,
        f"{' or '.join(objectives)} is undefined": len(trials) - incomplete - len(ranked),
    }
    return [
        f"left out {count} of {len(trials)} trials: {reason}"
        for reason, count in reasons.items()
        if count
    ]
