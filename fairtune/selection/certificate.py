"""Certifying a sweep's choice on the audit data, and keeping account of their use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fairtune.core.counts import Counts
from fairtune.core.errors import Caution, InputError
from fairtune.metrics import Evaluation
from fairtune.rules.rule import Rule
from fairtune.selection.assumptions import NO_ROW_IDS, check_run, check_splits, lacks_row_ids
from fairtune.selection.evaluations import evaluation_of, sampled_evaluation_of
from fairtune.selection.floor import well_above_the_floor
from fairtune.selection.fronts import meets
from fairtune.selection.pareto_testing import (
    candidates_among,
    passing_runs,
    safety_front,
    testing_order,
)
from fairtune.selection.question import Question
from fairtune.selection.shortfall import Shortfall, shortfall_of
from fairtune.selection.trials import Trial, trials_of
from fairtune.store.certifications import Certification, log_certification, read_certifications
from fairtune.store.rule_log import RULE, model_id_of
from fairtune.store.snapshot import Snapshot

WEIGHTED_TEST = (
    "with sample weights a certificate is approximate, and can't allow for rare, heavy rows that "
    "the audit data lacks"
)
_UNEQUAL_WEIGHTS = 2
"""A ratio of two splits' design effects, as Kish defines them."""


@dataclass(frozen=True)
class Certificate:
    """A guarantee that, with this confidence, a run meets the limits on data like audit's."""

    run_id: str
    limits: list[str]
    confidence: float
    audit_size: int
    candidates: int
    passed: int
    other_certifications: int
    """How many others have used the same audit data. Each has its own chance of being wrong."""
    model_id: str | None = None
    """The run with the decision rule that is certified. Without a rule, it is `run_id`."""
    unchecked: str | None = None
    """What it takes on trust that fairtune would otherwise check."""

    @classmethod
    def of(cls, logged: Certification, others: int) -> "Certificate | None":
        if logged.run_id is None:
            return None
        return cls(
            logged.run_id,
            logged.limits,
            logged.confidence,
            logged.audit_size,
            len(logged.order),
            logged.passed,
            others,
            logged.model_id,
        )


@dataclass(frozen=True)
class Verdict:
    """What a certification found."""

    certificate: Certificate | None = None
    shortfall: Shortfall | None = None
    notices: tuple[str, ...] = ()
    rule: Rule | None = None
    """That of the certified run."""


def certificate_text(certificate: Certificate) -> str:
    """What a certificate promises, and on what evidence."""
    unchecked = f". But {certificate.unchecked}" if certificate.unchecked else ""
    plural = "" if certificate.candidates == 1 else "s"
    return (
        f"{' and '.join(certificate.limits)} holds with {percent(certificate.confidence)} "
        f"confidence, by a test on {certificate.audit_size:,} audit rows that "
        f"{certificate.passed} of {certificate.candidates:,} candidate{plural} passed{unchecked}"
    )


def certify(stored: Snapshot, trials: Sequence[Trial], question: Question) -> Verdict:
    """Certify the best run that passes on audit, and log that use of the audit data.

    `trials` were scored on the same data, and hold no reference.
    """
    limits, confidence, catalog = question.limits, question.confidence, question.catalog
    assert confidence is not None
    runs = [run for trial in trials for run in trial.runs()]
    # A (run, rule) pair has one seed, but all its study's runs had a say in finding it.
    adjusted = {run.study.name for run in runs if run.rule}
    sources = [each for each in question.trials if each.study.name in adjusted and each.is_complete]
    warnings = check_splits(stored, [*trials, *sources])
    check_run(stored, runs[0], question)
    front = worth_testing(stored, runs, question)
    if not front:
        return Verdict()
    counts = stored.counts(run.rows[0]["run_id"] for run in front)
    for run in front:
        check_run(stored, run, question)
    rows = {model_id_of(run.rows[0]): run.rows[0] for run in front}
    best_first, limited = list(rows), [catalog[limit.metric] for limit in limits]
    val = {model: evaluation_of(stored, row, "val", limited) for model, row in rows.items()}

    def audit(model: str) -> Evaluation:
        return sampled_evaluation_of(stored, rows[model], "audit", limited)

    order = testing_order(val, limits, catalog)
    passed = passing_runs(order, audit, limits, confidence, catalog)
    best = rows[min(passed, key=best_first.index)] if passed else {}
    record = Certification(
        metric=question.metric,
        against=question.against,
        limits=[str(limit) for limit in limits],
        confidence=confidence,
        studies=list(question.studies),
        where=dict(question.where),
        data=front[0].rows[0]["scored_instances"],
        audit_size=int(counts[rows[order[0]]["run_id"]]["audit"].instances.sum()),
        order=order,
        passed=len(passed),
        run_id=best.get("run_id"),
        rule=best[RULE].to_json() if RULE in best else None,
        adjust=question.adjust,
        by_group=question.by_group,
        metric_sources=sorted(
            {question.sources.get(each.plain_name, "") for each in limited} - {""}
        ),
    )
    shortfall = None
    for failed in order[len(passed) :][:1]:
        on_val = sampled_evaluation_of(stored, rows[failed], "val", limited)
        shortfall = shortfall_of(on_val, audit(failed), question)
    verdict = _verdict_of(stored, record)
    try:
        log_certification(stored.folder, record)
    except OSError as error:
        unlogged = f"this certification can't be logged in {stored.folder.path}: {error.strerror}"
        verdict = replace(verdict, notices=(*verdict.notices, unlogged))
    if best:
        doubts = _doubts_of_weights(counts[best["run_id"]])
        verdict = replace(verdict, notices=(*verdict.notices, *doubts, *warnings))
    return replace(verdict, shortfall=shortfall)


def _doubts_of_weights(counts: Mapping[str, Counts]) -> list[str]:
    """Say that a weighted test is approximate; as a warning, if audit lacks val's heavy rows."""
    val, audit = (
        each.instances.sum() * each.weights.squares.sum() / each.weights.sums.sum() ** 2
        if each.weights
        else None
        for each in (counts["val"], counts["audit"])
    )
    if val is None or audit is None:
        return []
    if val < _UNEQUAL_WEIGHTS * audit:
        return [WEIGHTED_TEST]
    return [Caution(f"{WEIGHTED_TEST}. Val has such rows, so the certificate may be wrong")]


def worth_testing(stored: Snapshot, runs: Sequence[Trial], question: Question) -> list[Trial]:
    """The runs, and the (run, rule) pairs, that are worth testing. The best come first."""
    limited = [question.catalog[limit.metric] for limit in question.limits]
    plain = [run for run in runs if not run.rule]
    pairs = [
        run
        for run in runs
        if run.rule and run.rows[0]["deployable"] and meets(run, question.limits)
    ]
    val = {
        pair: evaluation_of(stored, pair.rows[0], "val", limited)
        for pair in well_above_the_floor(stored, pairs, question)
    }
    front = candidates_among(plain, question.objectives, question.limits)
    return sorted([*front, *safety_front(val, question)], key=question.loss_of)


def logged_verdict(stored: Snapshot, record: Certification) -> Verdict:
    """An earlier certification's verdict. One that today's checks would refuse is void."""
    try:
        runs = _certified_runs(stored, record)
        if runs and min(run.rows[0]["finished"] for run in runs) > record.time.timestamp():
            raise InputError("the run has been trained again since; certify it anew")
        warnings = check_splits(stored, runs)
    except InputError as error:
        reason = str(error).removeprefix("--confidence: ")
        void = (
            f"the certificate of {record.time:%Y-%m-%d} for run {record.run_id} is void: {reason}"
        )
        return Verdict(notices=(Caution(void),))
    verdict = _verdict_of(stored, record)
    return replace(verdict, notices=(*verdict.notices, *warnings))


def _certified_runs(stored: Snapshot, record: Certification) -> list[Trial]:
    rows = [row for row in stored.rows if row["run_id"] == record.run_id]
    return [run for trial in trials_of(rows, stored.manifest.studies) for run in trial.runs()]


def _verdict_of(stored: Snapshot, record: Certification) -> Verdict:
    """The record's certificate, with a warning if other certifications used its audit data."""
    others = [
        each
        for each in read_certifications(stored.folder)
        if each.data == record.data and each.key != record.key
    ]
    certificate = Certificate.of(record, len(others))
    if certificate and all(map(lacks_row_ids, _certified_runs(stored, record))):
        certificate = replace(certificate, unchecked=NO_ROW_IDS)
    rule = Rule.from_json(record.rule) if record.rule else None
    if not others:
        return Verdict(certificate, rule=rule)
    asked = ", ".join(
        dict.fromkeys(
            f"{' and '.join(each.limits)} at {percent(each.confidence)}" + _difference(each, record)
            for each in others
        )
    )
    risk = min(1, sum(1 - each.confidence for each in [record, *others]))
    warning = (
        f"this certification spends the same audit data as others did ({asked}). The chance that "
        f"one of them is wrong is up to {percent(risk)}, and limits chosen after seeing a "
        "verdict need fresh audit data"
    )
    return Verdict(certificate, notices=(warning,), rule=rule)


def _difference(other: Certification, record: Certification) -> str:
    """What sets apart two certifications of the same limits."""
    if other.claim != record.claim:
        return ""
    return " by another test" if other.order == record.order else " with other candidates"


def percent(fraction: float) -> str:
    """A fraction in percent, with no more digits than it has."""
    return f"{round(100 * fraction, 8):.10g}%"
