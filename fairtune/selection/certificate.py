"""Certifying a choice on the audit rows, and judging whether an earlier certificate stands."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from fairtune import findings
from fairtune.core.counts import Counts
from fairtune.core.errors import InputError
from fairtune.findings import Finding, Severity, StopError
from fairtune.metrics import BUILT_IN, Evaluation, Metric
from fairtune.metrics.inference import why_untested
from fairtune.metrics.limits import Limit
from fairtune.metrics.small_groups import smallest_in_the_way
from fairtune.model.rule import Rule
from fairtune.selection.assumptions import lacks_row_ids, run_findings, split_findings
from fairtune.selection.candidates import Candidate, Solution, candidates_in
from fairtune.selection.constant_predictor import well_above_constant
from fairtune.selection.evaluation import (
    evaluation_of,
    intervals_on_test,
    sampled_evaluation_of,
    with_figures,
    with_rule,
)
from fairtune.selection.fronts import loss_of
from fairtune.selection.pareto_testing import (
    POWER,
    front_within,
    lowest_margin,
    passing_models,
    safety_front,
    size_needed,
    testing_order,
)
from fairtune.selection.problem import Problem, tested_by
from fairtune.store.certifications import Certification
from fairtune.store.snapshot import Snapshot

_UNEQUAL_WEIGHTS = 2
"""A ratio of two splits' design effects, as Kish defines them."""


@dataclass(frozen=True)
class Certificate:
    """A guarantee that, with this confidence, a model meets the limits on data like audit's."""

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

    def __str__(self) -> str:
        return findings.selection.certificate_words(
            self.limits, self.confidence, self.audit_size, self.passed, self.candidates
        ) + (f". But {self.unchecked}" if self.unchecked else "")


@dataclass(frozen=True)
class Shortfall:
    """Why no model that meets the limits on val could be certified."""

    reason: str
    audit_size: int
    audit_size_needed: int | None


@dataclass(frozen=True)
class AuditTest:
    """What came of testing on the audit rows: a certificate, or else why there is none."""

    model: Candidate | None = None
    certificate: Certificate | None = None
    shortfall: Shortfall | None = None
    findings: list[Finding] = field(default_factory=list)
    to_log: Certification | None = None
    """The use that was just made of the audit rows, if any."""


def certify(stored: Snapshot, solutions: Sequence[Solution], problem: Problem) -> AuditTest:
    """Certify the best model that passes on audit. Raises `StopError` if no test would be valid.

    `solutions` were scored on the same data, and hold no reference.
    """
    limits, confidence = problem.limits, problem.question.confidence
    assert confidence is not None
    models = candidates_in(solutions)
    # A model with a rule has one seed, but all its study's runs had a say in finding it.
    adjusted = {each.study.name for each in models if each.rule}
    sources = [each for each in problem.trials if each.study.name in adjusted and each.is_complete]
    warnings = _unless_stopped(split_findings(stored, [*solutions, *sources]))
    _unless_stopped(run_findings(stored, models[0], problem))
    front = {each.model_id: each for each in worth_testing(stored, models, problem)}
    if not front:
        return AuditTest()
    stored.read_counts(each.run for each in front.values())
    for model in front.values():
        _unless_stopped(run_findings(stored, model, problem))

    def audit(model_id: str) -> Evaluation:
        return sampled_evaluation_of(stored, front[model_id], "audit", problem.limited)

    val = {key: evaluation_of(stored, each, "val", problem.limited) for key, each in front.items()}
    order = testing_order(val, limits, problem.catalog)
    passed = passing_models(order, audit, limits, confidence, problem.catalog)
    best = next((each for key, each in front.items() if key in passed), None)
    record = _certification(stored, problem, [front[key] for key in order], len(passed), best)
    found = list(_other_uses(stored, record))
    if best is None:
        on_val = sampled_evaluation_of(stored, front[order[0]], "val", problem.limited)
        shortfall, stop = _shortfall(on_val, audit(order[0]), problem)
        return AuditTest(shortfall=shortfall, findings=[*found, stop], to_log=record)
    if veto := _contradiction(stored, best, limits, problem.records, confidence):
        shortfall = Shortfall(veto.message, record.audit_size, None)
        return AuditTest(shortfall=shortfall, findings=[*found, veto], to_log=record)
    found += [*_of_weights(stored.counts(best.run)), *warnings]
    return AuditTest(best, _certificate(stored, record, best), findings=found, to_log=record)


def logged_test(
    stored: Snapshot, record: Certification, asked: Mapping[str, Metric] | None = None
) -> AuditTest:
    """An earlier certification that passed, with no new look at audit.

    One that today's checks would refuse is void. The model has figures for the `asked` metrics.
    """
    assert record.run_id
    known = dict(asked or {})
    own = next((name for name in record.studies if _holds(stored, name, record.run_id)), None)
    try:
        [run] = with_figures(stored, [stored.complete_run(record.run_id, own)], known)
        model = Candidate(stored.studies[run.study], run)
        if record.rule:
            model = with_rule(stored, model, Rule.from_json(record.rule), known)
    except InputError as error:
        return AuditTest(findings=[_void(record, findings.selection.model_lost(str(error)))])
    found = list(split_findings(stored, [model]))
    if run.finished > record.time.timestamp():
        found.append(findings.selection.trained_again_since())
    limits = [Limit.parse(text, str.strip) for text in record.limits]
    catalog = BUILT_IN.on(stored.counts(run)["val"].vocabulary.attributes)
    records = (
        {} if record.metric_sources else {each.metric: catalog[each.metric] for each in limits}
    )
    found += filter(
        None, [_contradiction(stored, model, limits, records | known, record.confidence)]
    )
    if stop := next((each for each in found if each.severity == Severity.STOPS), None):
        return AuditTest(model, findings=[_void(record, stop)])
    found = [*_other_uses(stored, record), *_of_weights(stored.counts(run)), *found]
    return AuditTest(model, _certificate(stored, record, model), findings=found)


def worth_testing(
    stored: Snapshot, models: Sequence[Candidate], problem: Problem
) -> list[Candidate]:
    """The models that are worth testing on audit, the best on val first."""
    ruled = [
        each for each in models if each.rule and each.deployable and each.meets(problem.limits)
    ]
    val = {
        each: evaluation_of(stored, each, "val", problem.limited)
        for each in well_above_constant(stored, ruled, problem)
    }
    plain = (each for each in models if not each.rule)
    front = [*front_within(plain, problem.objectives, problem.limits), *safety_front(val, problem)]
    return sorted(front, key=lambda each: loss_of(each, problem.objectives))


def rows_needed(val: Iterable[Evaluation], problem: Problem) -> int | None:
    """The fewest audit rows that should certify one of these models. None if no number would."""
    confidence = problem.question.confidence
    assert confidence is not None
    sizes = (size_needed(each, problem.limits, confidence, problem.catalog) for each in val)
    return min(filter(None, sizes), default=None)


def broken_on_test(
    stored: Snapshot, solution: Solution, limits: Iterable[Limit], metrics: Mapping[str, Metric]
) -> Iterator[tuple[str, float]]:
    """Each limit that the whole interval on test breaks, with the figure there."""
    for limit in (each for each in limits if each.metric in metrics):
        ends = intervals_on_test(stored, solution, [metrics[limit.metric]]).get(limit.metric)
        if ends and not any(limit.holds({limit.metric: end}) for end in ends):
            yield str(limit), solution.test[limit.metric] or 0


def _unless_stopped(found: Iterable[Finding]) -> list[Finding]:
    passed = []
    for finding in found:
        if finding.severity == Severity.STOPS:
            raise StopError(finding)
        passed.append(finding)
    return passed


def _holds(stored: Snapshot, study: str, run_id: str | None) -> bool:
    return any(run.study == study and run.run_id == run_id for run in stored.runs)


def _void(record: Certification, reason: Finding) -> Finding:
    return findings.selection.certificate_void(
        f"{record.time:%Y-%m-%d}", str(record.run_id), reason
    )


def _contradiction(
    stored: Snapshot,
    model: Candidate,
    limits: Sequence[Limit],
    metrics: Mapping[str, Metric],
    confidence: float,
) -> Finding | None:
    """Test may veto the certified model, but never picks another, so it still steers nothing."""
    for limit, value in broken_on_test(stored, model, limits, metrics):
        return findings.selection.certificate_contradicted(limit, value, confidence)
    return None


def _certification(
    stored: Snapshot,
    problem: Problem,
    order: Sequence[Candidate],
    passed: int,
    best: Candidate | None,
) -> Certification:
    question, sources = problem.question, problem.names.sources
    assert question.confidence is not None
    return Certification(
        metric=problem.metric,
        against=problem.against,
        limits=list(map(str, problem.limits)),
        confidence=question.confidence,
        studies=list(problem.studies) if question.studies else [],
        where=dict(question.where),
        data=order[0].run.scored_instances,
        audit_size=int(stored.counts(order[0].run)["audit"].instances.sum()),
        order=[each.model_id for each in order],
        passed=passed,
        run_id=best.run.run_id if best else None,
        rule=best.rule.to_json() if best and best.rule else None,
        adjust=problem.adjust,
        by_group=question.by_group,
        metric_sources=sorted(
            {sources.get(each.plain_name, "") for each in problem.limited} - {""}
        ),
    )


def _certificate(stored: Snapshot, record: Certification, model: Candidate) -> Certificate:
    return Certificate(
        run_id=model.run.run_id,
        limits=record.limits,
        confidence=record.confidence,
        audit_size=record.audit_size,
        candidates=len(record.order),
        passed=record.passed,
        other_certifications=len(_others(stored, record)),
        model_id=model.model_id,
        unchecked=findings.selection.NO_ROW_IDS if lacks_row_ids(model) else None,
    )


def _others(stored: Snapshot, record: Certification) -> list[Certification]:
    same_data = (each for each in stored.certifications if each.data == record.data)
    return [each for each in same_data if each.key != record.key]


def _other_uses(stored: Snapshot, record: Certification) -> Iterator[Finding]:
    """Say so if other certifications used the same audit data, since their errors add up."""

    def difference(other: Certification) -> str | None:
        if other.claim != record.claim:
            return None
        return "test" if other.order == record.order else "candidates"

    if others := _others(stored, record):
        claims = [(each.limits, each.confidence, difference(each)) for each in others]
        risk = min(1, sum(1 - each.confidence for each in [record, *others]))
        yield findings.selection.audit_data_reused(claims, risk)


def _of_weights(counts: Mapping[str, Counts]) -> Iterator[Finding]:
    """Say that a weighted test is approximate; as a warning, if audit lacks val's heavy rows."""
    val, audit = (
        each.instances.sum() * each.weights.squares.sum() / each.weights.sums.sum() ** 2
        if each.weights
        else None
        for each in (counts["val"], counts["audit"])
    )
    if val is not None and audit is not None:
        kinds = findings.selection
        yield kinds.weighted_test() if val < _UNEQUAL_WEIGHTS * audit else kinds.heavy_rows_missed()


def _shortfall(val: Evaluation, audit: Evaluation, problem: Problem) -> tuple[Shortfall, Finding]:
    """Explain the safest model's failure.

    The figures come from val, so that a failure tells no more of audit than that it failed.
    """
    limits, catalog, size = problem.limits, problem.catalog, int(audit.counts.instances.sum())
    reasons = (why_untested(tested_by(each, catalog), audit, each.bound) for each in limits)
    needed, small = None, smallest_in_the_way(problem.limited, val.counts)
    if untested := next(filter(None, reasons), None):
        reason = findings.selection.test_impossible(untested, small)
    elif lowest_margin(audit, limits, catalog) == float("-inf"):
        reason = findings.selection.audit_cell_empty(size, small)
    else:
        needed = rows_needed([val], problem)
        reason = findings.selection.audit_test_failed(size, needed, POWER, small)
    assert problem.question.confidence is not None
    stop = findings.selection.not_certified(
        list(map(str, limits)), problem.question.confidence, reason
    )
    return Shortfall(reason.message, size, needed if needed and needed > size else None), stop
