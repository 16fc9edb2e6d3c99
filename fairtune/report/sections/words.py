"""Metrics and trials, as the sections put them."""

from collections.abc import Sequence

from fairtune.analysis.trials import Trial
from fairtune.data.dataset import SHOWN
from fairtune.limits import Limit
from fairtune.metrics import Catalog, Metric
from fairtune.report.formats import figure
from fairtune.report.tables import Estimate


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
