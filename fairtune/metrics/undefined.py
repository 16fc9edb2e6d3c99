"""Why a metric has no figure on a split, in words that follow "it is undefined:"."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairtune.counts import Counts
from fairtune.errors import quoted
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.measuring import figure, lacking, lacks_labels, parts_of
from fairtune.metrics.probabilities import are_probabilities
from fairtune.metrics.record import Metric


def why_unmeasurable(metric: Metric, results: Evaluation) -> str:
    """What the metric needs and the sweep's classes or criteria lack. Empty if nothing."""
    need, classes = lacking(metric, results), results.counts.vocabulary.classes
    if need == "two classes":
        return f"it needs two classes, and the label has {len(classes)}; data.positive makes two"
    if need == "costs":
        return (
            "the sweep doesn't say what errors cost; give it, for example, "
            "costs: {false_positive: 5, false_negative: 1}"
        )
    return ""


def why_undefined(metric: Metric, results: Evaluation, split: str) -> str:
    """The first cause that can be found of the metric's being undefined for these results."""
    return why_unmeasurable(metric, results) or next(_causes(metric, results, split))


def _causes(metric: Metric, results: Evaluation, split: str) -> Iterator[str]:
    vocabulary = results.counts.vocabulary
    none = f"no {split} instance" + ("" if results.counts.weights is None else " of any weight")
    if lacking(metric, results) == "bags":
        yield "it needs bags"
    if lacks_labels(metric, results):
        yield f"no {split} instance has a label of its own"
    grouped = parts_of(metric, results) if metric.by_attribute else []
    for part in grouped:
        if len(part.groups) < 2 and vocabulary.criteria.left_out:
            yield f"data.min_group_size leaves fewer than two groups of {part.attribute} to compare"
        for group in np.flatnonzero(part.by_group.sum(axis=(1, 2)) == 0):
            yield f"{none} has {part.attribute} {quoted(part.groups[group])}"
    for label in (each for each in range(len(vocabulary.classes)) if "labels" in metric.needs):
        has_label = f"has the label {quoted(vocabulary.classes[label])}"
        empty = [
            f"{none} with {part.attribute} {quoted(part.groups[group])} {has_label}"
            for part in grouped
            for group in np.flatnonzero(part.by_group[:, label].sum(axis=1) == 0)
        ]
        is_absent = not results.confusion[label].any()
        if (empty or is_absent) and _is_undefined_for_lack_of(label, metric, results):
            yield f"{none} {has_label}" if is_absent else empty[0]
    score = results.scores and results.scores.score
    if "scores" in metric.needs and (score is None or not are_probabilities(score)):
        yield "it needs scores that are probabilities"
    if "train" in metric.needs:
        if not results.counts.weighted[..., :-1, :].any(axis=-1).all():
            yield f"{none} has some combinations of label, {' and '.join(vocabulary.attributes)}"
        yield "train's labels show no bias to go against"
    yield "a cell that it needs is empty, such as a group's positive predictions"


def _is_undefined_for_lack_of(label: int, metric: Metric, results: Evaluation) -> bool:
    """Whether it would stay undefined if every group had rows of every other class."""
    vocabulary, table = results.counts.vocabulary, results.counts.weighted
    is_other = np.arange(table.shape[-2]) != label
    filled = Counts(vocabulary, table + is_other[:, None], results.counts.bags)
    return metric.needs_rows or figure(metric, replace(results, counts=filled)) is None
