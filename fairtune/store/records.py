"""Turning what a trainer returned for one run into what the store keeps of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fairtune import findings
from fairtune.core.plugins.code import Code
from fairtune.core.tensors import Tensors
from fairtune.data.dataset import SHOWN, Dataset
from fairtune.findings import Finding
from fairtune.metrics import compute_metrics
from fairtune.spec.runs import RunSpec
from fairtune.store.artifacts import Artifacts
from fairtune.store.details import Row, count_rows
from fairtune.store.runs import COMPLETE, FAILED, STOPPED, RunResult
from fairtune.store.scores import index_checksum
from fairtune.store.soundness import fault_in
from fairtune.trainers.protocol import Failed, Outcome, ScoredOn, Stopped, Trained


@dataclass(frozen=True, repr=False)
class RunRecord:
    """One run's result, with all else that is to be written of it."""

    result: RunResult
    curves: list[Row] = field(default_factory=list)
    counts: list[Row] = field(default_factory=list)
    artifacts: Artifacts | None = None
    """Its weights and scores, for the writer to save if a study keeps them."""
    findings: Sequence[Finding] = ()


def failure_record(error: str, scored_on: ScoredOn) -> RunRecord:
    """The record of a run that gave no result."""
    return RunRecord(replace(_result_on(scored_on, FAILED), error=error))


def record_of(
    run: RunSpec, outcome: Outcome, data: Dataset, metrics: Sequence[Code] = ()
) -> RunRecord:
    """Measure and count a run's outcome. `metrics` are the user's, beside the built-in ones."""
    scored_on = (isinstance(outcome, Trained) and outcome.scored_on) or ScoredOn.of(data)
    if isinstance(outcome, Trained) and (fault := fault_in(run, outcome, data)):
        outcome = Failed(fault)
    if isinstance(outcome, Failed):
        return failure_record(outcome.error, scored_on)
    curves = [
        {"run_id": run.id, "epoch": epoch, **figures}
        for epoch, figures in enumerate(outcome.curve, start=1)
    ]
    if isinstance(outcome, Stopped):
        return RunRecord(replace(_result_on(scored_on, STOPPED), steps=outcome.steps), curves)
    artifacts = Artifacts.of(run, outcome, data)
    truths = {split: scores.truth for split, scores in outcome.scores.items()}
    own_rows = {} if data.splits else truths
    ids = {split: np.sort(each.row) for split, each in own_rows.items() if each.row is not None}
    result = replace(
        _result_on(scored_on, COMPLETE),
        val=outcome.metrics("val", scored_on.train_counts, metrics),
        test=outcome.metrics("test", scored_on.train_counts, metrics),
        own_numbers=frozenset(name for numbers in outcome.extra.values() for name in numbers),
        constant=outcome.counts["val"].is_constant,
        steps=outcome.steps,
        row_ids=Tensors(ids, {}).checksum if ids else None,
        clustered=any(truth.is_clustered for truth in truths.values()),
        split_fault=data.split_fault.stored_text if data.split_fault else outcome.split_fault,
        caution=outcome.caution,
        model_checksum=artifacts.model.checksum if artifacts.model else None,
        scores_checksum=index_checksum(artifacts.scores),
        truth=index_checksum(artifacts.truth),
    )
    counts = list(count_rows(run.id, outcome.counts, scored_on.train_counts))
    recorded = recorded_findings(outcome.split_fault, outcome.caution)
    return RunRecord(result, curves, counts, artifacts, [*null_metrics(outcome), *recorded])


def recorded_findings(split_fault: str | None, caution: str | None) -> Iterator[Finding]:
    """The findings that a run keeps as text, since a user's trainer may word them."""
    if split_fault:
        yield findings.runs.splits_not_apart(split_fault)
    if caution:
        yield findings.runs.trainer_warning(caution)


def null_metrics(trained: Trained) -> Iterator[Finding]:
    """Name the metrics that a trainer's own data leaves undefined, as shows once it has run."""
    for split in SHOWN if trained.scored_on else ():
        metrics = compute_metrics(trained.counts[split])
        if undefined := [name for name, value in metrics.items() if value is None]:
            yield findings.runs.null_in_own_data(split, undefined)


def _result_on(data: ScoredOn, status: str) -> RunResult:
    return RunResult(status=status, scored_instances=data.instances, scored_bags=data.bags)
