"""Certifying a sweep's choice on the audit data, and keeping account of their use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fairtune.analysis.evaluations import evaluation_of
from fairtune.analysis.floor import well_above_the_floor
from fairtune.analysis.fronts import meets
from fairtune.analysis.pareto_testing import (
    POWER,
    candidates_among,
    lowest_margin,
    passing_runs,
    safety_front,
    size_needed,
    testing_order,
)
from fairtune.analysis.question import Question, tested_by
from fairtune.analysis.trials import Trial
from fairtune.counts import Counts
from fairtune.errors import Caution, InputError, quoted
from fairtune.metrics import Evaluation
from fairtune.metrics.inference import ignored_design, why_untested
from fairtune.rules.rule import Rule
from fairtune.store.certifications import Certification, log_certification, read_certifications
from fairtune.store.folder import SweepFolder
from fairtune.store.rule_log import RULE, model_id_of
from fairtune.store.snapshot import Snapshot

WEIGHTED_TEST = (
    "with sample weights a certificate is approximate, and can't allow for rare, heavy rows that "
    "the audit data lacks"
)
_SMALL_SHARE = 0.05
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
class Shortfall:
    """Why testing stopped at a run that meets the limits on val."""

    reason: str
    audit_size: int
    audit_size_needed: int | None


@dataclass(frozen=True)
class Verdict:
    """What a certification found."""

    certificate: Certificate | None = None
    shortfall: Shortfall | None = None
    notices: tuple[str, ...] = ()
    rule: Rule | None = None
    """That of the certified run."""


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
    if any(trial.is_scored_unevenly for trial in [*trials, *sources]):
        raise InputError(
            "--confidence: a trial's seeds were scored on different rows, so one run's audit rows "
            "may be another's val rows; have the trainer split its data the same way for every seed"
        )
    _check_tests_fit(stored, runs[0], question)
    front = _candidates(stored, runs, question)
    if not front:
        return Verdict()
    counts = stored.counts(run.rows[0]["run_id"] for run in front)
    for run in front:
        _check_auditable(run, counts.get(run.rows[0]["run_id"], {}))
    rows = {model_id_of(run.rows[0]): run.rows[0] for run in front}
    best_first, limited = list(rows), [catalog[limit.metric] for limit in limits]
    val = {model: evaluation_of(stored, row, "val", limited) for model, row in rows.items()}

    def audit(model: str) -> Evaluation:
        return evaluation_of(stored, rows[model], "audit", limited)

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
    failed = order[len(passed) :]
    shortfall = (
        _shortfall(val[failed[0]], audit(failed[0]), question, confidence) if failed else None
    )
    verdict = logged_verdict(stored.folder, record)
    try:
        log_certification(stored.folder, record)
    except OSError as error:
        unlogged = f"this certification can't be logged in {stored.folder.path}: {error.strerror}"
        verdict = replace(verdict, notices=(*verdict.notices, unlogged))
    if best:
        doubts = _doubts_of_weights(counts[best["run_id"]])
        verdict = replace(verdict, notices=(*verdict.notices, *doubts))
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


def _candidates(stored: Snapshot, runs: Sequence[Trial], question: Question) -> list[Trial]:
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


def logged_verdict(folder: SweepFolder, record: Certification) -> Verdict:
    """The record's certificate, with a warning if other certifications used its audit data."""
    others = [
        each
        for each in read_certifications(folder)
        if each.data == record.data and each.key != record.key
    ]
    certificate = Certificate.of(record, len(others))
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


def has_real_bags(trial: Trial, counts: Counts) -> bool:
    """Whether rows were sampled together, as households are, and not bagged afterwards."""
    if counts.bags is not None and counts.bags.sum() == counts.instances.sum():
        return False
    settings = trial.settings
    from_own_trainer = counts.bags is not None and settings.get("data.bags") in (None, "none")
    return (
        bool(settings.get("data.bag") or settings.get("data.bags") == "household")
        or from_own_trainer
    )


def _check_tests_fit(stored: Snapshot, run: Trial, question: Question) -> None:
    val = evaluation_of(stored, run.rows[0], "val", [])
    for limit in question.limits:
        if ignored := ignored_design(question.catalog[limit.metric], val):
            raise InputError(f"--confidence: {limit} can't be certified: {ignored}")


def _check_auditable(run: Trial, counts: Mapping[str, Counts]) -> None:
    if "audit" not in counts:
        raise InputError(
            f"--confidence: the runs of study {run.study.name} have no audit counts, so they can't "
            "be certified; their trainer must return an `audit` split"
        )
    if has_real_bags(run, counts["audit"]):
        raise InputError(
            f"--confidence: the rows of study {run.study.name} come in real bags, so they aren't "
            "independent and a certificate would promise too much; certify on data with one row "
            "from each bag, or choose without --confidence"
        )


def _shortfall(
    val: Evaluation, audit: Evaluation, question: Question, confidence: float
) -> Shortfall:
    """Explain the failure of the run with these results."""
    limits, catalog, size = question.limits, question.catalog, int(audit.counts.instances.sum())
    both = Evaluation(val.counts + audit.counts, val.train_counts)
    # Val alone gives nothing of audit away, but it can't explain a failure that it didn't foresee.
    estimates = (size_needed(each, limits, confidence, catalog) for each in (val, both, audit))
    needed = next((each for each in estimates if each and each > size), None)
    for limit in limits:
        if why := why_untested(tested_by(limit, catalog), audit, limit.bound):
            return Shortfall(why, size, None)
    if lowest_margin(audit, limits, catalog) == float("-inf"):
        empty = f"the {size:,} audit rows leave a group or class empty that the limits need"
        return Shortfall(f"{empty}; add audit rows of every group and class", size, None)
    reason = f"the safest candidate left failed the test on {size:,} audit rows"
    if needed:
        reason += f"; it would take about {needed:,} for a chance of {percent(POWER)} to pass"
    else:
        reason += "; more of them are unlikely to help, so search for fairer models"
    return Shortfall(reason + _smallest_group(val.counts), size, needed)


def _smallest_group(val: Counts) -> str:
    """Name a group that is small enough to be what stands in the way."""
    rows, attribute, group = min(
        (int(table.sum()), attribute, group)
        for attribute, tables in val.by_attribute().items()
        for group, table, is_compared in zip(
            val.vocabulary.attributes[attribute],
            tables,
            val.vocabulary.compared(attribute),
            strict=True,
        )
        if is_compared
    )
    if rows > _SMALL_SHARE * val.instances.sum():
        return ""
    return (
        f". The group {quoted(group)} of {attribute} has only {rows:,} of val's rows; data.groups "
        "merges small groups, and data.min_group_size leaves them out"
    )
