"""What answering the same class every time would score: any model must beat this."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fairtune.core.scores import Scores
from fairtune.metrics import Evaluation, Metrics, compute_metrics
from fairtune.metrics.catalog import DEFAULT_AGAINST
from fairtune.metrics.inference import interval
from fairtune.metrics.measuring import figure
from fairtune.metrics.user_files import MetricError
from fairtune.selection.evaluations import evaluation_of, sampled_evaluation_of
from fairtune.selection.question import Question
from fairtune.selection.trials import Trial
from fairtune.store.rows import Row
from fairtune.store.snapshot import MissingScoresError, Snapshot

# Each costs a pass over the counts, which grow with the square of the classes.
_MOST_CLASSES_TRIED = 12


@dataclass(frozen=True)
class Floor:
    """The figures of the predictor that always answers one class."""

    predicts: str
    val: Metrics
    test: Metrics


def floor_of(stored: Snapshot, row: Row, question: Question) -> Floor:
    """The best constant predictor on val, on the data that this run was scored on."""
    counts = evaluation_of(stored, row, "val", []).counts
    sizes = counts.weighted.reshape(-1, *counts.weighted.shape[-2:]).sum(axis=(0, 2))[:-1]
    commonest = sorted(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES_TRIED].tolist())
    val = {code: _always(code, stored, row, "val", question) for code in commonest}
    sign = -1 if question.catalog[question.against].direction == "min" else 1

    def merit(code: int) -> tuple[bool, float, float]:
        value = val[code].get(question.against)
        return value is not None, sign * (value or 0), val[code][DEFAULT_AGAINST[0].name] or 0

    best = max(val, key=merit)
    test = _always(best, stored, row, "test", question)
    return Floor(counts.vocabulary.classes[best], val[best], test)


def floor_within_reach(stored: Snapshot, row: Row, question: Question) -> Floor | None:
    """The floor, if on val the run doesn't beat it by more than sampling error."""
    against, floor = question.catalog[question.against], floor_of(stored, row, question)
    value, ends = floor.val.get(against.name), None
    with suppress(MissingScoresError):
        ends = interval(against, sampled_evaluation_of(stored, row, "val", [against]))
    if ends is None or value is None or against.is_gap:
        return None
    is_beaten = ends[0] > value if against.direction == "max" else ends[1] < value
    return None if is_beaten else floor


def well_above_the_floor(
    stored: Snapshot, trials: Sequence[Trial], question: Question
) -> list[Trial]:
    """The best of the trials on val, and those that keep half of its gain over the floor."""
    floor = floor_of(stored, trials[0].rows[0], question).val if trials else {}
    if (value := floor.get(question.against)) is None:
        return list(trials)
    best = min(map(question.loss_of, trials))
    worst = value if question.objectives[question.against] == "min" else -value
    return [each for each in trials if question.loss_of(each) <= max(best, (best + worst) / 2)]


def _always(code: int, stored: Snapshot, row: Row, split: str, question: Question) -> Metrics:
    results = evaluation_of(stored, row, split, [])
    counts = results.counts.if_always(code)
    found = compute_metrics(counts, results.train_counts)
    found = {name: found[name] for name in found if name not in question.catalog.own_numbers}
    for name, metric in question.records.items():
        if name not in found and metric.is_computed:
            # A user's metric needn't foresee a model that never predicts some class.
            with suppress(MissingScoresError, MetricError):
                real = evaluation_of(stored, row, split, [metric]).scores
                scores = real and _constant_scores(real, code)
                found[name] = figure(metric, Evaluation(counts, results.train_counts, scores))
    return found


def _constant_scores(real: Scores, code: int) -> Scores:
    is_the_class = np.arange(len(real.truth.vocabulary.classes)) == code
    return real.truth.scored(np.tile(is_the_class, (len(real.truth), 1)))
