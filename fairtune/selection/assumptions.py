"""What a certificate takes for granted of the audit rows, checked before they are spent."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from fairtune.core.counts import Counts
from fairtune.core.errors import Caution, InputError
from fairtune.core.held_back import REMEDY, audit_fault
from fairtune.data.dataset import HELD_OUT
from fairtune.data.values import NO_CLUSTER
from fairtune.metrics.inference import ignored_design
from fairtune.selection.evaluations import sampled_evaluation_of
from fairtune.selection.question import Question
from fairtune.selection.stored_data import data_settings, split_fault_of
from fairtune.selection.trials import Trial
from fairtune.store.rows import CLUSTERED, ROW_IDS, SPLIT_FAULT, TRUTH
from fairtune.store.snapshot import MissingScoresError, Snapshot

NO_ROW_IDS = (
    "the trainer gave no row ids, so it wasn't checked that audit's rows are apart from the "
    "others, and the same for every seed; Predictions(row=...) lets fairtune check"
)
_SAME_SPLITS = "have the trainer split its data the same way for every seed and setting"


def check_splits(stored: Snapshot, trials: Sequence[Trial]) -> list[str]:
    """Raise `InputError` unless all these trials kept audit's rows apart. Returns warnings."""
    rows = [row for trial in trials for row in trial.rows]
    if any(trial.is_scored_unevenly for trial in trials):
        raise _refusal(
            "a trial's seeds were scored on different rows, so one run's audit rows may be "
            f"another's val rows; {_SAME_SPLITS}"
        )
    if len({row.get(ROW_IDS) for row in rows} - {None}) > 1:
        raise _refusal(
            "by their ids, the runs were scored on different rows, so one run's audit rows may be "
            f"another's val rows; {_SAME_SPLITS}, or certify one study with --study"
        )
    if fault := next(filter(None, (row.get(SPLIT_FAULT) for row in rows)), None):
        raise _refusal(fault)
    warnings = list(_check_earlier_data(trials))
    unnamed = (each for each in trials if lacks_row_ids(each))
    truths = {(each.study.name, row.get(TRUTH)) for each in unnamed for row in each.rows}
    if len(truths) > len({study for study, _ in truths}):
        warnings.append(
            Caution(
                "the trainer's labels and groups come in another order from run to run. If it "
                f"splits its data anew, the certificate is void: {_SAME_SPLITS}"
            )
        )
    return warnings


def check_run(stored: Snapshot, run: Trial, question: Question) -> None:
    """Raise `InputError` unless the tests of the question's limits hold for this run's rows."""
    row, study = run.rows[0], run.study.name
    counts = stored.counts([row["run_id"]]).get(row["run_id"], {})
    if "audit" not in counts:
        raise _refusal(
            f"the runs of study {study} have no audit counts, so they can't be certified; their "
            "trainer must return an `audit` split"
        )
    if has_unknown_clusters(stored, run):
        raise _refusal(
            f"the rows of study {study} come in real bags, so they aren't independent, and these "
            "results are too old to say which rows share one; sweep again with --name"
        )
    if row.get(CLUSTERED) is None and not data_settings(run.study, row):
        _check_earlier_trainer(stored, run, counts)
    try:
        val = sampled_evaluation_of(stored, row, "val", [])
    except MissingScoresError as error:
        raise _refusal(str(error)) from None
    for limit in question.limits:
        if ignored := ignored_design(question.catalog[limit.metric], val):
            raise _refusal(f"{limit} can't be certified: {ignored}")


def lacks_row_ids(trial: Trial) -> bool:
    """Whether its trainer split data of its own, and didn't say which rows went where."""
    return not trial.rows[0].get(ROW_IDS) and not data_settings(trial.study, trial.rows[0])


def has_unknown_clusters(stored: Snapshot, trial: Trial) -> bool:
    """Whether its rows came in real bags, before runs recorded that they are clusters."""
    row, settings = trial.rows[0], trial.settings
    if row.get(CLUSTERED) is not None or settings.get("data.cluster") == NO_CLUSTER:
        return False
    counts = stored.counts([row["run_id"]]).get(row["run_id"], {}).get("val")
    if counts is None or counts.bags is None or counts.bags.sum() == counts.instances.sum():
        return False
    return bool(settings.get("data.bag")) or settings.get("data.bags") in (
        None,
        "none",
        "household",
    )


def _check_earlier_data(trials: Sequence[Trial]) -> Iterator[str]:
    """Look at the data again, for sweeps that began before runs recorded its faults."""
    earlier = {each.study.name: each for each in trials if each.rows[0].get(CLUSTERED) is None}
    for trial in earlier.values():
        try:
            fault = split_fault_of(trial.study, trial.rows[0])
        except InputError as error:
            yield Caution(
                "it wasn't checked whether people or images repeat across splits, which would "
                f"void the certificate, since the data can't be read again: {error}"
            )
            return
        if fault:
            raise _refusal(fault)


def _check_earlier_trainer(stored: Snapshot, run: Trial, counts: dict[str, Counts]) -> None:
    row = run.rows[0]
    with suppress(MissingScoresError):
        scores = {split: stored.scores(row, split) for split in HELD_OUT if split != "audit"}
        if fault := audit_fault({**scores, "audit": stored.audit_scores(row)}):
            raise _refusal(fault)
        return
    if np.array_equal(counts["audit"].instances, counts["test"].instances):
        raise _refusal(f"the trainer's counts for audit are those for test; {REMEDY}")


def _refusal(reason: str) -> InputError:
    return InputError(f"--confidence: {reason}")
