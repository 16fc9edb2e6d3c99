"""Whether a limit holds or is broken in the population that a table's rows stand for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from fairtune.auditing.sample import Sample
from fairtune.core.counts import Array, Counts, WeightSums
from fairtune.core.scores import Scores
from fairtune.metrics import Evaluation, Metric
from fairtune.metrics.effective import LEAST_EFFECTIVE_ROWS
from fairtune.metrics.inference import ignored_design, interval, p_value, why_untested
from fairtune.metrics.limits import Limit
from fairtune.metrics.measuring import figure, lacking, lacks_labels, parts_of
from fairtune.metrics.undefined import why_undefined

Word = Literal["holds", "broken", "undecided"]

_NEEDS = {
    "scores": "it needs scores; give --score in place of --prediction",
    "costs": "it needs data.costs, like {false_positive: 5, false_negative: 1}",
    "train": "it needs the training data",
}


@dataclass(frozen=True)
class Verdict:
    """What a table shows of one limit."""

    limit: str
    verdict: Word


def judge(limit: Limit, metric: Metric, sample: Sample, confidence: float) -> tuple[Word, str]:
    """The verdict, and why if it is undecided.

    "holds" and "broken" each take a one-sided test, which errs with a chance of 1 - `confidence`.
    """
    scores, metric = sample.scores, metric.for_limit(limit.operator)
    results = Evaluation(scores.counts, scores=scores, level=_level(metric, confidence))
    if (value := figure(metric, results)) is None:
        return "undecided", _why_null(metric, results)
    if not limit.holds({limit.metric: value}):
        if _is_broken(limit, metric, results, sample):
            return "broken", ""
        side = "beyond"
    else:
        if not sample.unknown_clusters and _passes(limit, metric, results, confidence):
            return "holds", ""
        side = "within"
    if sample.unknown_clusters:
        return "undecided", "rows may repeat a person or household, and --cluster isn't given"
    return "undecided", _why_untested(limit, metric, results) or (
        f"the figure is {side} the limit, but by too little for this many rows"
    )


def _level(metric: Metric, confidence: float) -> float:
    """The coverage of the interval whose ends are one-sided tests."""
    # Either of two groups may be the higher, so both tails lead to a gap.
    return confidence if metric.by_attribute else max(2 * confidence - 1, 1e-9)


def _passes(limit: Limit, metric: Metric, results: Evaluation, confidence: float) -> bool:
    if metric.test:
        return p_value(metric, results, limit.bound) <= 1 - confidence
    ends = interval(metric, results) if _suits_an_interval(metric, results) else None
    return ends is not None and all(limit.holds({limit.metric: end}) for end in ends)


def _lies_beyond(limit: Limit, metric: Metric, results: Evaluation) -> bool:
    is_sound = metric.test or _suits_an_interval(metric, results)
    ends = interval(metric, results) if is_sound else None
    return ends is not None and not any(limit.holds({limit.metric: end}) for end in ends)


def _is_broken(limit: Limit, metric: Metric, results: Evaluation, sample: Sample) -> bool:
    """Whether the interval lies beyond the limit, also with each repeated key as the clusters."""
    scores, is_beyond = sample.scores, partial(_lies_beyond, limit, metric)
    if (sample.unknown_clusters and not sample.suspected_clusters) or not is_beyond(results):
        return False
    if not (metric.needs_rows or any(map(is_beyond, _trimmed(metric, results)))):
        return False
    clustered = (
        Scores(replace(scores.truth, cluster=each), scores.predicted, scores.score)
        for each in sample.suspected_clusters
    )
    return all(is_beyond(replace(results, scores=each)) for each in clustered)


def _trimmed(metric: Metric, results: Evaluation) -> Iterator[Evaluation]:
    """For each of the metric's groupings, the counts with one row fewer of each rarer prediction.

    It is a correction for continuity. Without it, one error in 20 rows would refute an accuracy of
    0.99, though that happens by chance 18% of the time.
    """
    counts, vocabulary = results.counts, results.counts.vocabulary
    for by in (part.attribute for part in parts_of(metric, results)):
        summed = partial(vocabulary.by_group, by) if by else _pooled
        rows = summed(counts.instances)
        fewer = rows - ((rows > 0) & (rows < rows.max(axis=-1, keepdims=True)))
        kept = fewer / np.maximum(rows, 1)
        weights = counts.weights and WeightSums(*(summed(each) * kept for each in counts.weights))
        own = replace(vocabulary, attributes={by: vocabulary.groupings[by]} if by else {})
        yield Evaluation(Counts(own, fewer, weights=weights), level=results.level)


def _pooled(table: Array) -> Array:
    return np.asarray(table.reshape(-1, *table.shape[-2:]).sum(axis=0))


def _suits_an_interval(metric: Metric, results: Evaluation) -> bool:
    """Whether the sample is large enough for an interval to stand in for a test."""
    by_class = _pooled(results.counts.instances).sum(axis=1)
    rows = by_class[:-1].min() if "labels" in metric.needs else by_class.sum()
    return bool(rows >= LEAST_EFFECTIVE_ROWS)


def _why_null(metric: Metric, results: Evaluation) -> str:
    if not metric.compute:
        return (
            f"{metric.name} can't be computed here; name a metric of yours by its file in --limit"
        )
    if lacks_labels(metric, results):
        return f"{metric.name} needs labels, and no row has one; give --label"
    cause = _NEEDS.get(lacking(metric, results) or "") or why_undefined(metric, results, "audited")
    return f"{metric.name} is undefined: {cause.replace('audited instance', 'row')}"


def _why_untested(limit: Limit, metric: Metric, results: Evaluation) -> str:
    if metric.test:
        return why_untested(metric, results, limit.bound)
    if not _suits_an_interval(metric, results):
        return f"a verdict on {metric.name} needs {LEAST_EFFECTIVE_ROWS} rows of each class"
    if interval(metric, results) is None:
        return ignored_design(metric, results) or f"{metric.name} has no test, and no interval here"
    return ""
