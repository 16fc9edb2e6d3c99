"""Turning what a trainer returned for one run into what the store keeps of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fairtune.core.errors import Caution
from fairtune.core.plugins.code import Code
from fairtune.core.tensors import Tensors
from fairtune.data.dataset import SHOWN, Dataset
from fairtune.metrics import compute_metrics
from fairtune.spec.runs import RunSpec
from fairtune.store.artifacts import Artifacts
from fairtune.store.rows import (
    CAUTION,
    CLUSTERED,
    COMPLETE,
    FAILED,
    OWN_NUMBERS,
    ROW_IDS,
    SPLIT_FAULT,
    STOPPED,
    Row,
    count_rows,
)
from fairtune.store.soundness import fault_in
from fairtune.trainers.protocol import Failed, Outcome, ScoredOn, Stopped, Trained


@dataclass(frozen=True, repr=False)
class RunRecord:
    """One run's result, ready to be written."""

    columns: Row
    """The part of a row of `runs.parquet` that equal runs share."""
    curves: list[Row] = field(default_factory=list)
    counts: list[Row] = field(default_factory=list)
    artifacts: Artifacts | None = None
    """Its weights and scores, for the writer to save if a study keeps them."""
    notices: Sequence[str] = ()

    @property
    def status(self) -> str:
        return str(self.columns["status"])


def failure_record(error: str, scored_on: ScoredOn) -> RunRecord:
    """The record of a run that gave no result."""
    return RunRecord(_data_columns(scored_on) | {"status": FAILED, "error": error})


def record_of(
    run: RunSpec, outcome: Outcome, data: Dataset, metrics: Sequence[Code] = ()
) -> RunRecord:
    """Measure and count a run's outcome. `metrics` are the user's, beside the built-in ones."""
    scored_on = (isinstance(outcome, Trained) and outcome.scored_on) or ScoredOn.of(data)
    if isinstance(outcome, Trained) and (fault := fault_in(run, outcome, data)):
        outcome = Failed(fault)
    if isinstance(outcome, Failed):
        return failure_record(outcome.error, scored_on)
    columns = _data_columns(scored_on) | {"steps": outcome.steps}
    curves = [
        {"run_id": run.id, "epoch": epoch, **figures}
        for epoch, figures in enumerate(outcome.curve, start=1)
    ]
    if isinstance(outcome, Stopped):
        return RunRecord(columns | {"status": STOPPED}, curves)
    columns |= {"status": COMPLETE, "constant": outcome.counts["val"].is_constant}
    for split in SHOWN:
        measured = outcome.metrics(split, scored_on.train_counts, metrics)
        columns |= {f"{split}_{name}": value for name, value in measured.items()}
    own = dict.fromkeys(name for numbers in outcome.extra.values() for name in numbers)
    artifacts = Artifacts.of(run, outcome, data)
    columns |= _sampling_columns(outcome, data)
    cautions = [Caution(each) for each in (outcome.split_fault, outcome.caution) if each]
    return RunRecord(
        columns | {OWN_NUMBERS: " ".join(own) or None} | artifacts.columns(),
        curves,
        list(count_rows(run.id, outcome.counts, scored_on.train_counts)),
        artifacts,
        [*null_notices(outcome), *cautions],
    )


def null_notices(trained: Trained) -> list[str]:
    """Say which metrics a trainer's own data leaves undefined, which shows only once it has run."""
    notices = []
    for split in SHOWN if trained.scored_on else ():
        metrics = compute_metrics(trained.counts[split])
        if undefined := [name for name, value in metrics.items() if value is None]:
            reason = f"the trainer's {split} predictions lack labels, a group or a group's class"
            notices.append(f"{reason}, so these are null on {split}: {', '.join(undefined)}")
    return notices


def _sampling_columns(trained: Trained, data: Dataset) -> Row:
    """What a certificate must know of the held-out rows, even where no scores are kept."""
    truths = {split: scores.truth for split, scores in trained.scores.items()}
    own = {} if data.splits else truths
    ids = {split: np.sort(each.row) for split, each in own.items() if each.row is not None}
    return {
        SPLIT_FAULT: data.split_fault or trained.split_fault,
        CLUSTERED: any(truth.is_clustered for truth in truths.values()),
        ROW_IDS: Tensors(ids, {}).checksum if ids else None,
        CAUTION: trained.caution,
    }


def _data_columns(scored_on: ScoredOn) -> Row:
    return {"scored_instances": scored_on.instances, "scored_bags": scored_on.bags}
