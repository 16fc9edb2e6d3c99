"""Groups with so few rows that they set a gap by chance, or stand in a certificate's way."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairtune.core.counts import UNGROUPED, Counts, Vocabulary
from fairtune.findings import Finding
from fairtune.findings.data import gap_set_by_small_groups
from fairtune.metrics.evaluation import Evaluation
from fairtune.metrics.measuring import figure
from fairtune.metrics.record import Metric

FEW_ROWS = 50

_SMALL_SHARE, _MINORITY = 0.05, 0.2
_NOTABLE = 0.01
"""By how much small groups must move a figure to be said to set it."""


class Group(NamedTuple):
    """One group of an attribute, or of their combination, and its number of rows."""

    rows: int
    grouping: str
    name: str


def groups_under(rows: float, metrics: Iterable[Metric], counts: Counts) -> list[Group]:
    """The groups that these metrics compare and that have fewer rows, smallest first."""
    vocabulary = counts.vocabulary
    groupings = {
        grouping
        for metric in metrics
        if metric.by_attribute
        for grouping in ([metric.attribute] if metric.attribute else vocabulary.groupings)
    }
    found = []
    for grouping in groupings & vocabulary.groupings.keys():
        sizes = vocabulary.by_group(grouping, counts.instances).sum(axis=(1, 2))
        small = np.flatnonzero(vocabulary.compared(grouping) & (sizes < rows))
        names = vocabulary.groupings[grouping]
        found += [Group(round(sizes[at]), grouping, names[at]) for at in small]
    return sorted(found)


def smallest_in_the_way(metrics: Iterable[Metric], val: Counts) -> Group | None:
    """The smallest group, if it is small enough to block a certificate."""
    total = val.instances.sum()
    # Where val is tiny, all its groups are, and merging them would be no remedy.
    few = min(FEW_ROWS, _MINORITY * total)
    return next(iter(groups_under(max(_SMALL_SHARE * total + 1, few), metrics, val)), None)


def without(groups: Sequence[Group], results: Evaluation) -> Evaluation:
    """The same results, with these groups left out of every gap."""
    vocabulary = results.counts.vocabulary
    left_out = (*vocabulary.criteria.left_out, *((each.grouping, each.name) for each in groups))
    vocabulary = replace(vocabulary, criteria=replace(vocabulary.criteria, left_out=left_out))
    return replace(results, counts=replace(results.counts, vocabulary=vocabulary))


def gap_set_by(
    small: Sequence[Group], metric: Metric, results: Evaluation, split: str | None = None
) -> Finding | None:
    """A warning if these groups set the metric's figure. A sweep's results name their `split`."""
    if not small or metric.needs_rows or not metric.is_computed:
        return None
    whole, rest = figure(metric, results), figure(metric, without(small, results))
    if whole is None or rest is None or abs(whole - rest) < _NOTABLE:
        return None
    return gap_set_by_small_groups(small, metric.name, split, whole, rest)


def groups_left_out(vocabulary: Vocabulary, groupings: Sequence[str] = ()) -> list[tuple[str, str]]:
    """The attribute and name of each group that gaps leave out, of all groupings or of these.

    The people in no group of an attribute are named once, as `UNGROUPED`, and in no combination.
    """
    return [
        (grouping, name)
        for grouping in groupings or vocabulary.groupings
        for at in np.flatnonzero(~vocabulary.compared(grouping))
        if (name := vocabulary.groupings[grouping][at]) == UNGROUPED or UNGROUPED not in name
    ]
