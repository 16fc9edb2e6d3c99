"""Measuring stored runs: the figures that they have no column for, and intervals."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fairtune.core.counts import Counts
from fairtune.core.scores import Scores
from fairtune.data.dataset import SHOWN
from fairtune.metrics import BUILT_IN, Evaluation, Interval, Metric, Metrics
from fairtune.metrics.inference import interval
from fairtune.metrics.measuring import figure, lacking, lacks_labels
from fairtune.metrics.own_numbers import is_always_built_in, is_in_every_format
from fairtune.selection.group_chances import under_rule
from fairtune.store.rows import CLUSTERED, COMPLETE, OWN_NUMBERS, TRUTH, Row, metrics_of
from fairtune.store.rule_log import RULE, model_id_of
from fairtune.store.snapshot import MissingScoresError, Snapshot


def own_numbers(row: Row) -> set[str]:
    """The names of the row's figures that are its trainer's own numbers, and not metrics."""
    if row.get(OWN_NUMBERS) is None and row.get(TRUTH) is None:
        # Format 1 doesn't list them, but there every other figure has a reserved name.
        shown = (each for split in SHOWN for each in metrics_of(row, split).items())
        names = [name for name, value in shown if value is not None]
    else:
        names = (row.get(OWN_NUMBERS) or "").split()
    return {name for name in names if not is_always_built_in(name)}


def counts_of(stored: Snapshot, row: Row, split: str) -> Counts:
    """A complete run's counts on a split, under the row's rule if it has one."""
    if RULE not in row:
        return stored.counts([row["run_id"]])[row["run_id"]][split]
    if (key := (model_id_of(row), split)) not in stored.counts_under_rules:
        stored.counts_under_rules[key] = scores_of(stored, row, split).counts
    return stored.counts_under_rules[key]


def scores_of(stored: Snapshot, row: Row, split: str) -> Scores:
    """A complete run's scores on a split, under the row's rule if it has one."""
    scores = stored.audit_scores(row) if split == "audit" else stored.scores(row, split)
    return under_rule(stored, row, row[RULE], split, scores) if RULE in row else scores


def evaluation_of(stored: Snapshot, row: Row, split: str, metrics: Sequence[Metric]) -> Evaluation:
    """A complete run's results on a split, with all that these metrics need.

    Raises `MissingScoresError` if one needs scores that the run lacks.
    """
    run_id = row["run_id"]
    results = Evaluation(counts_of(stored, row, split), stored.train_counts(run_id))
    by_row = [each for each in metrics if each.needs_rows and not lacks_labels(each, results)]
    if not by_row:
        return results
    try:
        scores = scores_of(stored, row, split)
    except MissingScoresError as error:
        raise MissingScoresError(f"{by_row[0].name} needs scores, and {error}") from None
    results = replace(results, scores=scores)
    for metric in by_row:
        if lacking(metric, results) == "scores":
            raise MissingScoresError(
                f"{metric.name} needs scores, and run {run_id} has predicted classes alone. Have "
                "the trainer return Predictions(score=...), and sweep again with --name; with "
                "too many classes for scores to be kept, list the metric in the sweep's `metrics`"
            )
    return results


def sampled_evaluation_of(
    stored: Snapshot, row: Row, split: str, metrics: Sequence[Metric]
) -> Evaluation:
    """`evaluation_of` for an interval or a test, which must know the rows' clusters too."""
    results = evaluation_of(stored, row, split, metrics)
    if results.scores is not None or not row.get(CLUSTERED):
        return results
    try:
        return replace(results, scores=scores_of(stored, row, split))
    except MissingScoresError as error:
        raise MissingScoresError(f"a test of clustered rows needs scores, and {error}") from None


def lacks_figure(row: Row, name: str, metric: Metric) -> bool:
    """Whether a complete run may never have been measured by this metric."""
    if row["status"] != COMPLETE or not metric.is_computed or row.get(f"val_{name}") is not None:
        return False
    # A table gives a run null in the columns that only other runs have.
    return not is_in_every_format(name, metric) and name not in own_numbers(row)


def with_figures(stored: Snapshot, rows: Sequence[Row], metrics: Mapping[str, Metric]) -> list[Row]:
    """The rows, with the figures that they lack derived from their counts or scores.

    `metrics` is keyed by the name in the column. The stored rows stay as they are.
    """
    missing = [
        {name: metric for name, metric in metrics.items() if lacks_figure(row, name, metric)}
        for row in rows
    ]
    if not any(missing):
        return list(rows)
    # In one pass over the table of counts, instead of one for each run.
    stored.counts(row["run_id"] for row, wanted in zip(rows, missing, strict=True) if wanted)
    return [
        row | _derived(stored, row, wanted) if wanted else row
        for row, wanted in zip(rows, missing, strict=True)
    ]


def intervals_on_test(
    stored: Snapshot, rows: Sequence[Row], metrics: Iterable[Metric]
) -> dict[str, Interval]:
    """Each metric's interval on test, where it has one and the runs kept what that takes.

    It is the mean of the seeds' ends: they share one test set, so more seeds don't narrow it.
    """
    found = {}
    rows = [row for row in rows if stored.counts([row["run_id"]])]
    for metric in (each for each in metrics if each.interval and rows):
        with suppress(MissingScoresError):
            each_seed = (sampled_evaluation_of(stored, row, "test", [metric]) for row in rows)
            seeds = [interval(metric, results) for results in each_seed]
            if None not in seeds:
                low, high = np.array(seeds).mean(axis=0).tolist()
                found[metric.name] = (low, high)
    return found


def run_figures(
    stored: Snapshot, row: Row, asked: Mapping[str, Metric]
) -> tuple[dict[str, Metrics], dict[str, Interval]]:
    """One run's figures by split, the `asked` metrics' among them, and its intervals on test."""
    [row], own = with_figures(stored, [row], asked), own_numbers(row)
    figures = {split: metrics_of(row, split) for split in SHOWN}
    catalog = BUILT_IN.on(evaluation_of(stored, row, "test", []).counts.vocabulary.attributes)
    defined = [name for name, value in figures["test"].items() if value is not None]
    metrics = [asked.get(name) or catalog[name] for name in defined if name not in own]
    return figures, intervals_on_test(stored, [row], metrics)


def _derived(stored: Snapshot, row: Row, metrics: Mapping[str, Metric]) -> Row:
    # Listed, since `own_numbers` would take a format-1 row's new figures for its trainer's.
    derived: Row = {OWN_NUMBERS: row.get(OWN_NUMBERS) or " ".join(sorted(own_numbers(row)))}
    for split in SHOWN:
        results = evaluation_of(stored, row, split, list(metrics.values()))
        derived |= {f"{split}_{name}": figure(each, results) for name, each in metrics.items()}
    return derived
