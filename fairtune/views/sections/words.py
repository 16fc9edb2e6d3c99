"""Metrics and trials, as the sections put them."""

from collections.abc import Mapping, Sequence

from fairtune.core.text import figure
from fairtune.data.dataset import SHOWN
from fairtune.metrics import Catalog, Metric
from fairtune.metrics.limits import Limit
from fairtune.selection.question import Question
from fairtune.selection.trials import Trial
from fairtune.views.tables import Estimate


def amount(metric: Metric, value: float | None, *, is_difference: bool = False) -> str:
    """A figure in words: a rate in percent, and a gap or a difference in points."""
    if value is None or not metric.is_fraction:
        return "undefined" if value is None else figure(value)
    return f"{100 * value:.1f}{' points' if is_difference or metric.is_gap else '%'}"


def limits_in_words(limits: Sequence[Limit], catalog: Catalog) -> str:
    """Limits as they follow "the model keeps"."""

    def words(limit: Limit) -> str:
        metric, bound = catalog[limit.metric], f"{limit.bound:g}"
        if metric.is_fraction:
            bound = f"{100 * limit.bound:g}{' points' if metric.is_gap else '%'}"
        return f"the {metric.words} at {bound} or {'less' if limit.operator == '<=' else 'more'}"

    return " and ".join(map(words, limits))


def figures_on_test(question: Question, test: Mapping[str, float | None]) -> str:
    """A model's own figures on test, with any limit that they break."""

    def words(name: str) -> str:
        metric, limits = question.catalog[name], [e for e in question.limits if e.metric == name]
        said = f"{metric.words} on test is {amount(metric, test.get(name))}"
        if all(limit.holds(test) for limit in limits):
            return said
        if test.get(name) is None:
            return f"{said}, so the limit can't be checked there"
        return f"{said}, which breaks the limit"

    names = sorted(question.metrics, key=lambda name: name == question.against)
    return f"Its {', and its '.join(map(words, names))}."


def sentence(text: str) -> str:
    """The text with a capital and a full stop."""
    return f"{text[:1].upper()}{text[1:]}."


def score_headers(metrics: Sequence[str]) -> list[str]:
    """The headers of `scores_over_seeds`' columns."""
    return [f"{split} {metric}" for split in SHOWN for metric in metrics]


def scores_over_seeds(trial: Trial, metrics: Sequence[str]) -> list[Estimate]:
    """A trial's mean and spread in each metric, on val and then on test."""
    return [
        Estimate(getattr(trial, split).get(metric), trial.spread(f"{split}_{metric}"))
        if trial.is_complete
        else Estimate(None)
        for split in SHOWN
        for metric in metrics
    ]
