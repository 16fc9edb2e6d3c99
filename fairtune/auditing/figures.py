"""Every figure that a table's predictions give, overall and for each group, with intervals."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairtune.core.counts import UNKNOWN, Array, Rates, Vocabulary
from fairtune.core.scores import Scores, Truth
from fairtune.metrics import BUILT_IN, Catalog, Evaluation, Interval, Metric, Metrics
from fairtune.metrics.inference import interval
from fairtune.metrics.measuring import figures
from fairtune.metrics.rates import LowestRate, fields_of
from fairtune.metrics.record import FRACTION, Need

Intervals = dict[str, Interval | None]


@dataclass(frozen=True)
class Group:
    """One group's size, and the figures of its rows alone."""

    rows: int
    labelled_rows: int
    left_out: bool
    """Whether it is too small to count in a gap, by `data.min_group_size`."""
    metrics: Metrics
    intervals: Intervals


def _rate(name: str, needs: tuple[Need, ...], outcomes: Callable[[Evaluation], Array]) -> Metric:
    """The rate of the second of two outcomes, as a metric."""

    def rates(results: Evaluation) -> Rates:
        counts = outcomes(results)
        return Rates(counts[1:], counts.sum(keepdims=True))

    fields = fields_of(LowestRate(rates))
    return Metric(name=name, direction="max", range=FRACTION, needs=needs, **fields)


_OF_A_GROUP = (
    BUILT_IN["selection_rate"],
    _rate("base_rate", ("labels", "two classes"), lambda each: each.confusion.sum(axis=1)),
    BUILT_IN["recall"],
    _rate("false_positive_rate", ("labels", "two classes"), lambda each: each.confusion[0]),
)
_FAVOURABLE_RATE = _rate(
    "favourable_rate",
    ("two classes",),
    lambda each: each.counts.weighted.reshape(-1, 2).sum(axis=0)[::-1],
)
"""For where people want the negative class."""


def overall_figures(catalog: Catalog, scores: Scores) -> tuple[Metrics, Intervals]:
    """Each metric that the rows can give. One that needs labels is null without them."""
    results = Evaluation(scores.counts, scores=scores)
    found = _as_floats(figures(catalog.metrics, results))
    return found, {name: interval(catalog[name], results) for name in found}


def figures_by_group(catalog: Catalog, scores: Scores) -> dict[str, dict[str, Group]]:
    """By protected attribute, and by their combination under `intersect`, each group's figures."""
    vocabulary = scores.truth.vocabulary
    own = [*_OF_A_GROUP, *(each for each in catalog.metrics if not each.by_attribute)]
    own = own if vocabulary.criteria.favourable else [_FAVOURABLE_RATE, *own]
    metrics = list({each.name: each for each in own}.values())
    found = {}
    for grouping, names in vocabulary.groupings.items():
        codes = vocabulary.codes_in(grouping, scores.truth.group)
        ends = np.bincount(codes, minlength=len(names)).cumsum()
        members = np.split(codes.astype(np.int16).argsort(kind="stable"), ends[:-1])
        found[grouping] = {
            name: _group(metrics, _of_rows(scores, rows), not is_compared)
            for name, rows, is_compared in zip(
                names, members, vocabulary.compared(grouping), strict=True
            )
            if len(rows) or is_compared
        }
    return found


def _group(metrics: Iterable[Metric], scores: Scores, is_left_out: bool) -> Group:
    results, by_name = Evaluation(scores.counts, scores=scores), {m.name: m for m in metrics}
    found = _as_floats(figures(by_name.values(), results))
    return Group(
        len(scores.truth),
        int(np.sum(scores.truth.label != UNKNOWN)),
        is_left_out,
        found,
        {name: interval(by_name[name], results) for name in found},
    )


def _of_rows(scores: Scores, rows: Array) -> Scores:
    """These rows' results, with no groups."""
    whole = scores.truth
    criteria = replace(whole.vocabulary.criteria, intersect=False, left_out=())
    truth = Truth(
        Vocabulary(whole.vocabulary.classes, {}, criteria),
        whole.label[rows],
        {},
        cluster=None if whole.cluster is None else pd.factorize(whole.cluster[rows])[0],
        weight=None if whole.weight is None else whole.weight[rows],
    )
    return Scores(
        truth, scores.predicted[rows], None if scores.score is None else scores.score[rows]
    )


def _as_floats(found: Metrics) -> Metrics:
    return {name: None if value is None else float(value) for name, value in found.items()}
