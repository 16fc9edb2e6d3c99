"""The predictor that always answers the same class: any model must beat it to be of use."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fairtune.core.scores import Scores
from fairtune.metrics import Evaluation, Interval, Metric, Metrics, compute_metrics
from fairtune.metrics.catalog import DEFAULT_AGAINST
from fairtune.metrics.inference import interval
from fairtune.metrics.measuring import figure
from fairtune.metrics.user_files import MetricError
from fairtune.selection.candidates import Candidate
from fairtune.selection.evaluation import counts_of, evaluation_of, sampled_evaluation_of
from fairtune.selection.fronts import loss_of
from fairtune.selection.problem import Problem, compares_groups
from fairtune.store.snapshot import MissingScoresError, Snapshot

# Each costs a pass over the counts, which grow with the square of the classes.
_MOST_CLASSES_TRIED = 12


@dataclass(frozen=True)
class ConstantPredictor:
    """The class that is best to answer every time, and the figures of doing so."""

    predicts: str
    val: Metrics
    test: Metrics


def constant_predictor(stored: Snapshot, model: Candidate, problem: Problem) -> ConstantPredictor:
    """The best constant predictor on val, on the data that this model was scored on."""
    model = Candidate(model.study, model.run)
    code, val = next(iter(_best_first(stored, model, problem).items()))
    classes = counts_of(stored, model, "val").vocabulary.classes
    return ConstantPredictor(classes[code], val, _always(code, stored, model, "test", problem))


def not_worse_than_constant(
    stored: Snapshot, models: Sequence[Candidate], problem: Problem
) -> list[Candidate]:
    """The models but for those that a constant within the limits clearly beats on val.

    A constant treats all groups alike, so only other limits, such as a budget, can rule it out.
    """
    against, limits = problem.catalog[problem.against], problem.without_fairness.limits
    if not models or compares_groups(against):
        return list(models)
    constants = _best_first(stored, Candidate(models[0].study, models[0].run), problem).values()
    allowed = (each for each in constants if all(limit.holds(each) for limit in limits))
    if (value := next(allowed, {}).get(against.name)) is None:
        return list(models)
    sign = 1 if problem.objectives[against.name] == "min" else -1

    def is_clearly_worse(model: Candidate) -> bool:
        if loss_of(model, problem.objectives) <= sign * value:
            return False
        ends = interval_on_val(stored, model, against)
        return ends is not None and min(sign * end for end in ends) > sign * value

    return [each for each in models if not is_clearly_worse(each)]


def interval_on_val(stored: Snapshot, model: Candidate, metric: Metric) -> Interval | None:
    """The metric's interval on val, if it has one and the run kept what that takes."""
    try:
        return interval(metric, sampled_evaluation_of(stored, model, "val", [metric]))
    except MissingScoresError:
        return None


def well_above_constant(
    stored: Snapshot, models: Sequence[Candidate], problem: Problem
) -> list[Candidate]:
    """The best of the models on val, and those that keep half of its gain over a constant."""
    figures = constant_predictor(stored, models[0], problem).val if models else {}
    if (value := figures.get(problem.against)) is None:
        return list(models)
    losses = {each: loss_of(each, problem.objectives) for each in models}
    best = min(losses.values())
    worst = value if problem.objectives[problem.against] == "min" else -value
    return [each for each in models if losses[each] <= max(best, (best + worst) / 2)]


def _best_first(stored: Snapshot, model: Candidate, problem: Problem) -> dict[int, Metrics]:
    """By class, the figures on val of always answering it."""
    counts = counts_of(stored, model, "val")
    sizes = counts.weighted.reshape(-1, *counts.weighted.shape[-2:]).sum(axis=(0, 2))[:-1]
    commonest = sorted(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES_TRIED].tolist())
    val = {code: _always(code, stored, model, "val", problem) for code in commonest}
    sign = -1 if problem.catalog[problem.against].direction == "min" else 1

    def merit(code: int) -> tuple[bool, float, float]:
        value = val[code].get(problem.against)
        return value is not None, sign * (value or 0), val[code].get(DEFAULT_AGAINST[0].name) or 0

    return {code: val[code] for code in sorted(val, key=merit, reverse=True)}


def _always(code: int, stored: Snapshot, model: Candidate, split: str, problem: Problem) -> Metrics:
    results = evaluation_of(stored, model, split)
    counts = results.counts.if_always(code)
    found = compute_metrics(counts, results.train_counts)
    found = {name: found[name] for name in found if name not in problem.catalog.own_numbers}
    for name, metric in problem.records.items():
        if name not in found and metric.is_computed:
            # A user's metric needn't foresee a model that never predicts some class.
            with suppress(MissingScoresError, MetricError):
                real = evaluation_of(stored, model, split, [metric]).scores
                scores = real and _constant_scores(real, code)
                found[name] = figure(metric, Evaluation(counts, results.train_counts, scores))
    return found


def _constant_scores(real: Scores, code: int) -> Scores:
    is_the_class = np.arange(len(real.truth.vocabulary.classes)) == code
    return real.truth.scored(np.tile(is_the_class, (len(real.truth), 1)))
