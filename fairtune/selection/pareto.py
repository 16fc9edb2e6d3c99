"""A sweep's fronts for one pair of metrics: what `fairtune pareto` shows."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from fairtune.core.errors import Caution, InputError
from fairtune.metrics.by_group import left_out_words
from fairtune.metrics.limits import Limit
from fairtune.selection.adjusting import Adjuster
from fairtune.selection.agreement import other_meaning
from fairtune.selection.assumptions import has_unknown_clusters
from fairtune.selection.candidates import Candidate, Chosen, candidates_of
from fairtune.selection.certificate import Certificate, Verdict, certify
from fairtune.selection.defaults import as_report_takes
from fairtune.selection.doubts import (
    about_the_data,
    about_the_model,
    about_val,
    broken_on_test,
    own_limits_broken,
    small_groups,
)
from fairtune.selection.evaluations import with_figures
from fairtune.selection.floor import Floor, floor_of
from fairtune.selection.fronts import (
    choose,
    comparable_groups,
    front_of,
    hypervolume,
    is_constant,
    rankable,
)
from fairtune.selection.options import Options
from fairtune.selection.question import Question, ask
from fairtune.selection.rule_figures import with_rule
from fairtune.selection.selection import data_labels
from fairtune.selection.shortfall import Shortfall
from fairtune.selection.trials import Trial, by_study, trials_of
from fairtune.selection.usefulness import price_of_the_certificate
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import COMPLETE
from fairtune.store.rule_log import log_rules, model_id_of
from fairtune.store.snapshot import Snapshot


@dataclass(frozen=True)
class StudyFront:
    """One study's front on one set of data."""

    study: str
    hypervolume: float | None
    """None unless both metrics are fractions."""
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
    candidates: list[Trial] = field(repr=False)
    """The trials or, where a study is adjusted, its (run, rule) pairs."""
    pool: list[Trial] = field(repr=False)
    """The candidates but for references. What several studies hold stands once, under the first."""


@dataclass(frozen=True)
class Pareto:
    """What `pareto` finds: the fronts on val and, under limits, a choice and its certificate."""

    sweep: str
    description: str
    question: Question
    comparisons: list[Comparison]
    notices: list[str]
    choice: Chosen | None = None
    certificate: Certificate | None = None
    shortfall: Shortfall | None = None

    @property
    def warnings(self) -> list[str]:
        """The notices which say that a result may mislead."""
        return [text for text in self.notices if isinstance(text, Caution)]

    @property
    def metric(self) -> str:
        return self.question.metric

    @property
    def against(self) -> str:
        return self.question.against

    @property
    def limits(self) -> list[Limit]:
        return self.question.limits

    @property
    def studies(self) -> list[StudyFront]:
        return [study for comparison in self.comparisons for study in comparison.studies]

    @property
    def front(self) -> list[Candidate]:
        return [member for comparison in self.comparisons for member in comparison.front]

    @property
    def contenders(self) -> list[Comparison]:
        """The sets of data that have more than references."""
        return [comparison for comparison in self.comparisons if comparison.front]

    def to_dict(self) -> dict[str, Any]:
        """What `fairtune pareto --json` prints."""
        return {
            "sweep": self.sweep,
            "metric": self.metric,
            "against": self.against,
            "limits": [str(limit) for limit in self.limits],
            "studies": [asdict(study) for study in self.studies],
            "front": [asdict(member) for member in self.front],
            "choice": self.choice and asdict(self.choice),
            "certificate": self.certificate and asdict(self.certificate),
            "shortfall": self.shortfall and asdict(self.shortfall),
            "floors": [{"data": each.data, **asdict(each.floor)} for each in self.comparisons],
            "warnings": self.warnings,
        }


def find_pareto(folder: SweepFolder, metric: str, **options: Any) -> Pareto:
    """Find a sweep's fronts and its choice. `options` are the other fields of `Options`."""
    stored, given = Snapshot(folder), Options(metric, **options)
    found = find_fronts(stored, ask(stored, given))
    with suppress(InputError):
        if given.has_limits and (reported := as_report_takes(stored, given)) != given:
            found.notices.extend(other_meaning(stored, found.question, reported, "report asks"))
    return with_choice(found, stored)


def find_fronts(stored: Snapshot, question: Question) -> Pareto:
    """The fronts on each set of data, with no choice yet."""
    plain = [trial for trial in question.trials if not question.adjusts(trial.study)]
    defined = set(rankable(plain, question.objectives))
    # What is undefined at a run's own threshold, as a ratio of two zeros is, a rule may define.
    ranked = [
        trial
        for trial in question.trials
        if trial in defined or (trial.is_complete and question.adjusts(trial.study))
    ]
    groups = comparable_groups(ranked, question.metrics, question.catalog)
    adjuster = Adjuster(stored, question)
    comparisons = [
        _compare(group, candidates, label, question, stored)
        for group, label in zip(groups, data_labels(groups), strict=True)
        if (candidates := adjuster.candidates(group))
    ]
    if groups and not comparisons:
        raise InputError(
            f"{' or '.join(question.objectives)} is undefined on the val data of "
            f"{stored.folder.name} under every decision rule: a cell that it needs is empty"
        )
    notices = [*question.notices, *dict.fromkeys(adjuster.notices), *_left_out(question, ranked)]
    notices += _log_rules(stored.folder, comparisons)
    notices += dict.fromkeys(filter(None, (_groups_left_out(each[0], stored) for each in groups)))
    notices += about_the_data(ranked)
    notices += about_val(stored, ranked, question.records.values())
    if any(has_unknown_clusters(stored, group[0]) for group in groups):
        notices.append("rows in one bag aren't independent, so the intervals may be too narrow")
    if any(trial.is_scored_unevenly for trial in ranked):
        notices.append("a trial's seeds were scored on different rows, so they don't compare")
    return Pareto(stored.folder.name, stored.manifest.description, question, comparisons, notices)


def with_choice(fronts: Pareto, stored: Snapshot) -> Pareto:
    """Add the choice under the question's limits, certified if it has a confidence."""
    question = fronts.question
    if not question.limits or not (pool := _only_pool(fronts.contenders)):
        return fronts
    if question.confidence is not None:
        return with_verdict(fronts, stored, certify(stored, pool, question))
    if (chosen := choose(pool, question.objectives, question.limits)) is None:
        return _with_nearest_miss(fronts, stored, pool)
    [candidate] = candidates_of([chosen[0]], stored, question.records)
    doubts = [*broken_on_test(candidate, question), *own_limits_broken(candidate, question)]
    doubts += about_the_model(stored, chosen[1], question, "chosen")
    return replace(fronts, choice=Chosen.of(candidate, chosen[1]), notices=fronts.notices + doubts)


def with_verdict(fronts: Pareto, stored: Snapshot, verdict: Verdict) -> Pareto:
    """Add a certification's result: the certified run as the choice, or why there is none."""
    notices = [*fronts.notices, *verdict.notices]
    pool = [trial for each in fronts.contenders for trial in each.pool]
    if (certificate := verdict.certificate) is None:
        refused = replace(fronts, shortfall=verdict.shortfall, notices=notices)
        is_explained = verdict.shortfall or verdict.notices
        return refused if is_explained else _with_nearest_miss(refused, stored, pool)
    studies = stored.manifest.studies
    eligible = {
        name: studies[name]
        for name in fronts.question.studies or studies
        if not studies[name].reference
    }
    # Early stopping may have ended an equal run in another trial.
    complete = (row for row in stored.rows if row["status"] == COMPLETE)
    rows = [row for row in complete if row["run_id"] == certificate.run_id]
    rows = with_figures(stored, rows, fronts.question.records)
    if verdict.rule:
        rows = [with_rule(stored, row, verdict.rule, fronts.question.records) for row in rows]
    [run] = trials_of(rows, eligible)[0].runs()
    [candidate] = candidates_of([run], stored, fronts.question.records)
    notices += own_limits_broken(candidate, fronts.question)
    notices += about_the_model(stored, run.rows[0], fronts.question, "certified")
    notices += price_of_the_certificate(stored, run, pool, fronts.question, certificate.audit_size)
    choice = Chosen.of(candidate, run.rows[0])
    return replace(fronts, choice=choice, certificate=certificate, notices=notices)


def _with_nearest_miss(fronts: Pareto, stored: Snapshot, pool: Sequence[Trial]) -> Pareto:
    """Where no model meets the limits, say if small groups set the fairest one's gap."""
    usable = [trial for trial in pool if not is_constant(trial)]
    fairest = front_of(usable, fronts.question.objectives)[-1:]
    doubts = [
        text for each in fairest for text in small_groups(stored, each.rows[0], fronts.question)
    ]
    return replace(fronts, notices=[*fronts.notices, *doubts])


def _log_rules(folder: SweepFolder, comparisons: Sequence[Comparison]) -> list[str]:
    """Keep the rules under their model ids, for `export --run`. Returns a notice if that fails."""
    pairs = (pair for each in comparisons for pair in each.candidates)
    try:
        if rules := {model_id_of(pair.rows[0]): pair.rule for pair in pairs if pair.rule}:
            log_rules(folder, rules)
    except OSError as error:
        return [
            f"the rules can't be saved in {folder.path} ({error.strerror}), so `export --run` "
            "won't know these model ids; give export the same limits instead"
        ]
    return []


def _groups_left_out(trial: Trial, stored: Snapshot) -> str:
    counts = stored.counts([trial.rows[0]["run_id"]]).values()
    return "".join(left_out_words(each["val"].vocabulary) for each in counts)


def _compare(
    trials: list[Trial],
    candidates: list[Trial],
    data: dict[str, Any],
    question: Question,
    stored: Snapshot,
) -> Comparison:
    objectives, studies = question.objectives, by_study(trials)
    fronts = {name: front_of(own, objectives) for name, own in by_study(candidates).items()}
    members = [trial for front in fronts.values() for trial in front]
    shown = dict(zip(members, candidates_of(members, stored, question.records), strict=True))
    pool = _pool(candidates)
    return Comparison(
        data=data,
        studies=[
            StudyFront(
                study=name,
                hypervolume=hypervolume(front, objectives, question.catalog),
                front=[shown[trial] for trial in front],
                reference=front[0].study.reference,
                n_trials=len(studies[name]),
                data=data,
            )
            for name, front in fronts.items()
        ],
        front=[shown[each] for each in front_of([t for t in pool if t in shown], objectives)],
        floor=floor_of(stored, members[0].rows[0], question),
        trials=trials,
        candidates=candidates,
        pool=pool,
    )


def _pool(trials: Sequence[Trial]) -> list[Trial]:
    pooled: dict[frozenset[str], Trial] = {}
    for trial in trials:
        if not trial.study.reference:
            pooled.setdefault(frozenset(map(model_id_of, trial.rows)), trial)
    return list(pooled.values())


def _only_pool(contenders: list[Comparison]) -> list[Trial]:
    if len(contenders) > 1:
        options = " ".join(
            "--where " + shlex.quote(f"{key}={'null' if value is None else value}")
            for key, value in contenders[0].data.items()
        )
        raise InputError(
            f"the trials were scored on {len(contenders)} different sets of val and test data, "
            f"so a choice needs one of them, such as {options or '--study NAME'}"
        )
    return contenders[0].pool if contenders else []


def _left_out(question: Question, ranked: Sequence[Trial]) -> list[str]:
    trials = question.trials
    incomplete = sum(not trial.is_complete for trial in trials)
    stopped = sum(trial.is_stopped for trial in trials if not trial.is_complete)
    reasons = {
        "stopped early": stopped,
        "a seed failed or has yet to run": incomplete - stopped,
        f"{' or '.join(question.objectives)} is undefined": len(trials) - incomplete - len(ranked),
    }
    for name in (name for name in question.metrics if name not in question.objectives):
        plain = (trial for trial in ranked if not question.adjusts(trial.study))
        undefined = sum(trial.val.get(name) is None for trial in plain)
        reasons[f"{name} is undefined, so they can't meet its limit"] = undefined
    return [
        f"left out {count} of {len(trials)} trials: {reason}"
        for reason, count in reasons.items()
        if count
    ]
