"""What a certificate takes for granted of the audit rows, checked before they are spent."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from fairtune import findings
from fairtune.core.errors import InputError
from fairtune.core.held_back import audit_fault
from fairtune.data.dataset import SHOWN
from fairtune.data.values import NO_CLUSTER
from fairtune.findings import Finding
from fairtune.metrics.inference import ignored_design
from fairtune.selection.candidates import Candidate, Solution
from fairtune.selection.evaluation import sampled_evaluation_of
from fairtune.selection.problem import Problem
from fairtune.selection.stored_data import data_settings, split_fault_of
from fairtune.store.records import recorded_findings
from fairtune.store.snapshot import MissingScoresError, Snapshot


def split_findings(stored: Snapshot, solutions: Sequence[Solution]) -> Iterator[Finding]:
    """Check that all these runs kept audit's rows apart. A finding that stops says they didn't."""
    runs = [run for each in solutions for run in each.runs]
    if any(len({run.scored_instances for run in each.runs}) > 1 for each in solutions):
        yield findings.selection.splits_vary_by_seed()
    if len({run.row_ids for run in runs} - {None}) > 1:
        yield findings.selection.splits_vary_by_run()
    if faulty := next((each for each in solutions for run in each.runs if run.split_fault), None):
        yield findings.selection.not_certifiable(next(split_faults(stored, faulty)))
    for each in {
        each.study.name: each for each in solutions if each.run.clustered is None
    }.values():
        yield from _check_data_now(each)
    unnamed = filter(lacks_row_ids, solutions)
    truths = {(run.study, run.truth) for each in unnamed for run in each.runs}
    if len(truths) > len({study for study, _ in truths}):
        yield findings.selection.row_order_varies()


def split_faults(stored: Snapshot, solution: Solution) -> Iterator[Finding]:
    """The faults that its runs recorded: as the data's own findings, where those are stored."""
    run = solution.run
    of_the_data = stored.findings.of(run.study, run.scored_instances, solution.settings)
    known = {each.stored_text: each for each in of_the_data}
    for text in dict.fromkeys(each.split_fault for each in solution.runs if each.split_fault):
        yield from [known[text]] if text in known else recorded_findings(text, None)


def run_findings(stored: Snapshot, model: Candidate, problem: Problem) -> Iterator[Finding]:
    """Check that the tests of the limits hold for this model's rows. Every finding stops."""
    if "audit" not in stored.counts(model.run):
        yield findings.selection.no_audit_split(model.study.name)
        return
    if has_unknown_clusters(stored, model):
        yield findings.selection.bags_not_recorded(model.study.name)
    if model.run.clustered is None and not data_settings(model.study, model.run):
        yield from _check_predictions_now(stored, model)
    try:
        val = sampled_evaluation_of(stored, model, "val")
    except MissingScoresError as error:
        yield findings.selection.clusters_not_kept(str(error))
        return
    for limit in problem.limits:
        if ignored := ignored_design(problem.catalog[limit.metric], val):
            yield findings.selection.test_ignores_design(str(limit), ignored)


def lacks_row_ids(solution: Solution) -> bool:
    """Whether its trainer split data of its own, and didn't say which rows went where."""
    return not solution.run.row_ids and not data_settings(solution.study, solution.run)


def has_unknown_clusters(stored: Snapshot, solution: Solution) -> bool:
    """Whether its rows came in real bags, and the run didn't record that they are clusters."""
    run = solution.run
    if run.clustered is not None or run.setting("data.cluster") == NO_CLUSTER:
        return False
    counts = stored.counts(run)["val"]
    if counts.bags is None or counts.bags.sum() == counts.instances.sum():
        return False
    return bool(run.setting("data.bag")) or run.setting("data.bags") in (None, "none", "household")


def _check_data_now(solution: Solution) -> Iterator[Finding]:
    """Look at the data of a run whose splits weren't checked when it was trained."""
    try:
        if fault := split_fault_of(solution.study, solution.run):
            yield findings.selection.not_certifiable(fault)
    except InputError as error:
        yield findings.selection.splits_unchecked(str(error))


def _check_predictions_now(stored: Snapshot, model: Candidate) -> Iterator[Finding]:
    """As `_check_data_now`, for a trainer with data of its own."""
    with suppress(MissingScoresError):
        scores = {split: stored.scores(model.run, split) for split in SHOWN}
        fault = audit_fault({**scores, "audit": stored.audit_scores(model.run)})
        yield from map(findings.selection.not_certifiable, recorded_findings(fault, None))
        return
    counts = stored.counts(model.run)
    if np.array_equal(counts["audit"].instances, counts["test"].instances):
        yield findings.selection.audit_is_test()
