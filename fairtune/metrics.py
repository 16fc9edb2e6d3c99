"""Every metric, from counts. One that is undefined is None, never 0."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from fairtune.counts import Array, Counts
from fairtune.plugins.code import Code
from fairtune.scores import Scores

Direction = Literal["max", "min"]
Metrics = dict[str, float | None]

DIRECTIONS: dict[str, Direction] = {
    "accuracy": "max",
    "bag_accuracy": "max",
    "rd": "min",
    "eo": "min",
    "unbiased_accuracy": "max",
    "worst_group_accuracy": "max",
    "conflicting_accuracy": "max",
    "in_distribution_accuracy": "max",
    "feature_similarity": "max",
}
LABEL_FREE = ("bag_accuracy", "rd")
"""The metrics that need no instance's label."""
GAPS = ("rd", "eo")
ACCURACY_GAP = "accuracy_gap"
"""Followed by the attributes that go against the bias. Unlike the others, it can be negative."""
_BY_ATTRIBUTE = (*GAPS, "unbiased_accuracy", "worst_group_accuracy", "conflicting_accuracy")


def split_metric(metric: str) -> tuple[str, str | None]:
    """`rd_sex` is rd for the attribute sex; most names have no attribute."""
    for plain in (*_BY_ATTRIBUTE, ACCURACY_GAP):
        if metric.startswith(f"{plain}_"):
            return plain, metric.removeprefix(f"{plain}_")
    return metric, None


def direction_of(metric: str) -> Direction | None:
    """None for a trainer's own number."""
    plain, attribute = split_metric(metric)
    return "max" if attribute and plain == ACCURACY_GAP else DIRECTIONS.get(plain)


def is_fraction(metric: str) -> bool:
    return split_metric(metric)[0] in DIRECTIONS


def compute_metrics(counts: Counts, train_make_up: Array | None = None) -> Metrics:
    """All metrics of one split. `conflicting_accuracy` needs the training set's make-up."""
    attributes = list(counts.vocabulary.attributes)
    confusion = counts.instances.sum(axis=tuple(range(len(attributes))))[:-1]
    metrics: Metrics = {"accuracy": _accuracy(confusion)}
    if counts.bags is not None:
        metrics["bag_accuracy"] = _accuracy(counts.bags)

    by_attribute = {}
    for axis, attribute in enumerate(attributes):
        others = tuple(other for other in range(len(attributes)) if other != axis)
        make_up = None if train_make_up is None else train_make_up.sum(axis=others)
        by_attribute[attribute] = _group_metrics(counts.instances.sum(axis=others), make_up)
    for name in by_attribute[attributes[0]]:
        values = {f"{name}_{attribute}": found[name] for attribute, found in by_attribute.items()}
        metrics[name] = _worst(values.values(), DIRECTIONS[name])
        if len(attributes) > 1:
            metrics |= values
    return metrics


def measure(
    scores: Scores, train_make_up: Array | None = None, plugins: Sequence[Code] = ()
) -> Metrics:
    """All metrics of one split's scores."""
    return compute_metrics(scores.counts, train_make_up)


def shift_metrics(counts: Counts, train_make_up: Array) -> Metrics:
    """UrbanCars' figures: accuracy at train's own mix of aligned and conflicting instances and,
    with several attributes, its change where one of them, or all, go against the bias."""
    attributes = list(counts.vocabulary.attributes)
    # By cell, a number whose bits tell which attributes conflict there.
    kind = np.tensordot(2 ** np.arange(len(attributes)), conflicts(train_make_up), 1)[..., :-1]
    labelled = counts.instances[..., :-1, :]

    def by_kind(by_cell: Array) -> Array:
        return np.bincount(kind.ravel(), by_cell.ravel(), 2 ** len(attributes))

    in_train = by_kind(train_make_up[..., :-1])
    with np.errstate(invalid="ignore"):
        accuracy = by_kind(labelled.diagonal(axis1=-2, axis2=-1)) / by_kind(labelled.sum(axis=-1))
    usual = np.average(accuracy[in_train > 0], weights=in_train[in_train > 0])
    metrics = {"in_distribution_accuracy": usual}
    if len(attributes) > 1:
        for bit, attribute in enumerate(attributes):
            metrics[f"{ACCURACY_GAP}_{attribute}"] = accuracy[1 << bit] - usual
        metrics[f"{ACCURACY_GAP}_{'_and_'.join(attributes)}"[:200]] = accuracy[-1] - usual
    return {name: _defined(value) for name, value in metrics.items()}


def conflicts(train_make_up: Array) -> Array:
    """By attribute, then by cell: whether that attribute's value goes against the bias there."""
    axes = range(train_make_up.ndim - 1)
    found = []
    for axis in axes:
        others = tuple(other for other in axes if other != axis)
        against = _against_the_bias(train_make_up.sum(axis=others))
        found.append(np.broadcast_to(np.expand_dims(against, others), train_make_up.shape))
    return np.array(found, np.int64)


def _group_metrics(table: Array, train_make_up: Array | None) -> Metrics:
    """`table` is indexed by one attribute's group, the true class and the predicted class."""
    labelled = table[:, :-1]
    cells = _cell_accuracies(labelled)
    metrics: Metrics = {
        "rd": _rate_gap(table.sum(axis=1)),
        "eo": _rate_gap(labelled),
        "unbiased_accuracy": _defined(cells.mean()),
        "worst_group_accuracy": _defined(cells.min()),
    }
    if train_make_up is not None:
        conflicting = cells[_against_the_bias(train_make_up[:, :-1])]
        metrics["conflicting_accuracy"] = _defined(conflicting.mean()) if conflicting.size else None
    return metrics


def _accuracy(confusion: Array) -> float | None:
    total = confusion.sum()
    return float(np.trace(confusion) / total) if total else None


def _rate_gap(table: Array) -> float | None:
    """The widest spread across groups (first axis) in the rate of a prediction (last axis)."""
    sizes = table.sum(axis=-1, keepdims=True)
    if len(table) < 2 or not sizes.all():
        return None
    return float(np.ptp(table / sizes, axis=0).max())


def _cell_accuracies(labelled: Array) -> Array:
    """Accuracy by group and class; NaN in an empty cell."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.diagonal(labelled, axis1=1, axis2=2) / labelled.sum(axis=2))


def _against_the_bias(make_up: Array) -> Array:
    """The cells that train holds less often than it would if class and group were independent."""
    return np.asarray(make_up * make_up.sum() < np.outer(make_up.sum(axis=1), make_up.sum(axis=0)))


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _worst(values: Iterable[float | None], direction: Direction) -> float | None:
    given = list(values)
    defined = [value for value in given if value is not None]
    if len(defined) < len(given):
        return None
    return min(defined) if direction == "max" else max(defined)


def mean_over_seeds(values: Iterable[float | None]) -> float | None:
    """A trial's figure: undefined as soon as one seed's is."""
    given = list(values)
    defined = [value for value in given if value is not None]
    return sum(defined) / len(defined) if defined and len(defined) == len(given) else None
