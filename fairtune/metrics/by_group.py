"""Each group's rates with their intervals, and which groups the gaps leave out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairtune.core.counts import Array, Counts, Rates, Vocabulary
from fairtune.core.scores import Scores
from fairtune.metrics.effective import Effective
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.rates import wilson
from fairtune.metrics.record import Interval


class GroupRate(NamedTuple):
    """One group's rate and its 95% interval. Both are None if it has no rows to count."""

    rate: float | None
    interval: Interval | None


@np.errstate(invalid="ignore", divide="ignore")
def rates_by_group(
    counts: Counts, grouping: str, scores: Scores | None = None
) -> dict[str, list[GroupRate]]:
    """By what they are called, the weighted rates of all a grouping's groups, left out or not.

    The intervals allow for clusters only if the `scores` behind the counts are given.
    """
    criteria = replace(counts.vocabulary.criteria, left_out=())
    whole = replace(counts, vocabulary=replace(counts.vocabulary, criteria=criteria))
    results = Evaluation(whole, scores=scores).for_attribute(grouping)
    table, classes = results.by_group, counts.vocabulary.classes

    def estimates(name: str) -> list[GroupRate]:
        rates = Effective(lambda each: _rates(each.by_group, table, classes)[name], results).rates
        return [
            GroupRate(float(hits / size), (float(low), float(high)))
            if size > 0
            else GroupRate(None, None)
            for hits, size, low, high in zip(*rates, *wilson(rates, results.reach()), strict=True)
        ]

    named = _rates(table, table, classes)
    return {name: estimates(name) for name, rates in named.items() if rates.sizes.any()}


def groups_left_out(vocabulary: Vocabulary, groupings: Sequence[str] = ()) -> list[tuple[str, str]]:
    """The attribute and name of each group that gaps leave out, of all groupings or of these."""
    return [
        (grouping, vocabulary.groupings[grouping][at])
        for grouping in groupings or vocabulary.groupings
        for at in np.flatnonzero(~vocabulary.compared(grouping))
    ]


def _rates(table: Array, seen: Array, classes: tuple[str, ...]) -> dict[str, Rates]:
    """Sums over a table by group, label and prediction. `seen` picks the classes worth showing."""
    labelled, predicted = table[:, :-1], table.sum(axis=1)
    right, sizes = labelled.diagonal(axis1=1, axis2=2), labelled.sum(axis=2)
    accuracy = Rates(right.sum(axis=1), sizes.sum(axis=1))
    if len(classes) == 2:
        return {
            "predicted positive": Rates(predicted[:, 1], predicted.sum(axis=1)),
            "true positive rate": Rates(right[:, 1], sizes[:, 1]),
            "false positive rate": Rates(labelled[:, 0, 1], sizes[:, 0]),
            "accuracy": accuracy,
            "precision": Rates(right[:, 1], labelled[..., 1].sum(axis=1)),
        }
    recalls = seen[:, :-1].diagonal(axis1=1, axis2=2) / seen[:, :-1].sum(axis=2)
    worst = np.arange(len(table)), np.nan_to_num(recalls, nan=2).argmin(axis=1)
    shares = seen.sum(axis=1) / seen.sum(axis=(1, 2))[:, None]
    uneven = int((np.fmax.reduce(shares) - np.fmin.reduce(shares)).argmax())
    return {
        "accuracy": accuracy,
        "accuracy on its worst class": Rates(right[worst], sizes[worst]),
        f"predicted {classes[uneven]} (the most uneven)": Rates(
            predicted[:, uneven], predicted.sum(axis=1)
        ),
    }
