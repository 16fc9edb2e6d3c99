"""The predictor that always answers the same class: any model must beat it to be of use."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fairtune.core.scores import Scores
from fairtune.metrics import Evaluation, Metrics, compute_metrics
from fairtune.metrics.catalog import DEFAULT_AGAINST
from fairtune.metrics.measuring import figure
from fairtune.metrics.user_files import MetricError
from fairtune.selection.candidates import Candidate
from fairtune.selection.evaluation import counts_of, evaluation_of
from fairtune.selection.fronts import loss_of
from fairtune.selection.problem import Problem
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
    counts = counts_of(stored, model, "val")
    sizes = counts.weighted.reshape(-1, *counts.weighted.shape[-2:]).sum(axis=(0, 2))[:-1]
    commonest = sorted(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES_TRIED].tolist())
    val = {code: _always(code, stored, model, "val", problem) for code in commonest}
    sign = -1 if problem.catalog[problem.against].direction == "min" else 1

    def merit(code: int) -> tuple[bool, float, float]:
        value = val[code].get(problem.against)
        return value is not None, sign * (value or 0), val[code].get(DEFAULT_AGAINST[0].name) or 0

    best = max(val, key=merit)
    test = _always(best, stored, model, "test", problem)
    return ConstantPredictor(counts.vocabulary.classes[best], val[best], test)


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
