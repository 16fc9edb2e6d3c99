"""The binomial rates behind a metric, for tests and intervals."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from fairtune.counts import Array, Counts
from fairtune.metrics import split_metric


class Rates(NamedTuple):
    """Flat arrays: in each cell, `hits` of `sizes` instances."""

    hits: Array
    sizes: Array


def tables_by_attribute(counts: Counts) -> dict[str, Array]:
    """Each indexed by the attribute's group, the true class and the predicted class."""
    axes = set(range(len(counts.vocabulary.attributes)))
    return {
        attribute: counts.instances.sum(axis=tuple(axes - {axis}))
        for axis, attribute in enumerate(counts.vocabulary.attributes)
    }


def compared_rates(counts: Counts, metric: str) -> tuple[Rates, Rates]:
    """For rd or eo, every ordered pair of groups: the gap is the largest first minus second."""
    is_eo = split_metric(metric)[0] == "eo"
    sides: list[list[Array]] = [[], [], [], []]
    for table in _tables_of(counts, metric):
        hits = table[:, :-1] if is_eo else table.sum(axis=1, keepdims=True)
        sizes = np.broadcast_to(hits.sum(axis=-1, keepdims=True), hits.shape)
        if hits.shape[-1] == 2:
            # One class's gaps are the other's, with the groups swapped.
            hits, sizes = hits[..., 1:], sizes[..., 1:]
        first, second = np.array(list(permutations(range(len(table)), 2)), int).reshape(-1, 2).T
        cells = (hits[first], sizes[first], hits[second], sizes[second])
        for side, cell in zip(sides, cells, strict=True):
            side.append(cell.ravel())
    first_hits, first_sizes, second_hits, second_sizes = map(np.concatenate, sides)
    return Rates(first_hits, first_sizes), Rates(second_hits, second_sizes)


def correct_rates(counts: Counts, metric: str) -> Rates:
    """For an accuracy: one cell, or for a metric over groups one for each group and class."""
    if metric in ("accuracy", "bag_accuracy"):
        by_class = _tables_of(counts, metric)[0].sum(axis=0)[:-1]
        confusion = np.asarray(by_class if metric == "accuracy" else counts.bags)
        return Rates(np.array([np.trace(confusion)]), np.array([confusion.sum()]))
    labelled = np.concatenate([table[:, :-1] for table in _tables_of(counts, metric)])
    return Rates(np.diagonal(labelled, axis1=1, axis2=2).ravel(), labelled.sum(axis=2).ravel())


def _tables_of(counts: Counts, metric: str) -> list[Array]:
    tables, attribute = tables_by_attribute(counts), split_metric(metric)[1]
    return list(tables.values()) if attribute is None else [tables[attribute]]
