"""Metrics and trials, as the sections put them."""

from collections.abc import Sequence

from fairtune.analysis.trials import Trial
from fairtune.data.dataset import SHOWN
from fairtune.limits import Limit
from fairtune.metrics import GAPS, is_fraction, split_metric
from fairtune.report.formats import figure
from fairtune.report.tables import Estimate

_NAMES = {
    "rd": "gap in prediction rates",
    "eo": "gap in error rates",
    "bag_accuracy": "accuracy on bags",
    "worst_group_accuracy": "worst group's accuracy",
}
MEANINGS = {
    "rd": "the largest difference between two groups in how often they get a prediction",
    "eo": "the largest difference between two groups in how often they get a kind of error",
    "bag_accuracy": "the share of bags, such as households, whose label is predicted rightly",
    "unbiased_accuracy": "the mean accuracy over all combinations of group and class",
    "worst_group_accuracy": "the lowest accuracy in any combination of group and class",
    "conflicting_accuracy": "the accuracy on the combinations that are rare in the training data",
}


def metric_name(metric: str) -> str:
    if not is_fraction(metric):
        return metric
    plain, attribute = split_metric(metric)
    return _NAMES.get(plain, plain.replace("_", " ")) + (f" by {attribute}" if attribute else "")


def amount(metric: str, value: float | None, *, is_difference: bool = False) -> str:
    """A rate in percent, and a gap or a difference in points."""
    if value is None or not is_fraction(metric):
        return "undefined" if value is None else figure(value)
    in_points = is_difference or split_metric(metric)[0] in GAPS
    return f"{100 * value:.1f}{' points' if in_points else '%'}"


def limits_in_words(limits: Sequence[Limit]) -> str:
    def bound(limit: Limit) -> str:
        if not is_fraction(limit.metric):
            return f"{limit.bound:g}"
        return f"{100 * limit.bound:g}{' points' if split_metric(limit.metric)[0] in GAPS else '%'}"

    return " and ".join(
        f"the {metric_name(limit.metric)} at {bound(limit)} or "
        + ("less" if limit.operator == "<=" else "more")
        for limit in limits
    )


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def score_headers(metrics: Sequence[str]) -> list[str]:
    return [f"{split} {metric}" for split in SHOWN for metric in metrics]


def scores_over_seeds(trial: Trial, metrics: Sequence[str]) -> list[Estimate]:
    return [
        Estimate(getattr(trial, split).get(metric), trial.spread(f"{split}_{metric}"))
        if trial.is_complete
        else Estimate(None)
        for split in SHOWN
        for metric in metrics
    ]
