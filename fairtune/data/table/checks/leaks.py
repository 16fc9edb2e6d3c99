"""Finding the features that alone give away the label or a protected column, from train's rows."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from fairtune.core.counts import UNKNOWN, Array
from fairtune.data.dataset import Dataset
from fairtune.data.encoded_columns import column_headers
from fairtune.data.table.names import column_key
from fairtune.findings import Finding
from fairtune.findings.data import attribute_leak, label_leak
from fairtune.findings.data_checks import suspected_label_leak

NEARLY = 0.85
"""The share of a constant guess's errors that a column must avoid: Goodman and Kruskal's lambda."""

_MOST_UNITS = 30_000
_FEWEST_ERRORS = 10
"""With fewer rows outside the commonest class, some column may sort them out by chance."""
_FEWEST_ROWS_OF_A_VALUE = 5
_RARE, _RARE_AMONG_ALIKE_ROWS = 0.002, 0.02
"""Values with a lower share of the rows are pooled, since they may each be one person's."""
_MOST_STEPS = 50


class _Feature(NamedTuple):
    header: str
    values: Array
    """Numbers with NaN for a blank, or the codes of categories."""
    is_number: bool


def find_leaks(
    data: Dataset, wanted: Collection[str] = (), may_stop: bool = True
) -> Iterator[Finding]:
    """Find the columns that leak the label or recode a protected one.

    A leak of the label warns if its column is `wanted`, and otherwise stops if it `may_stop`.
    A wanted recoding is no finding.
    """
    train, kept = data["train"], set(map(column_key, wanted))
    rare = _RARE_AMONG_ALIKE_ROWS if data.split_fault else _RARE
    everyone = np.arange(len(train.y))
    unit = everyone if train.cluster is None else train.cluster
    labelled = _one_of_each(unit, everyone[train.y != UNKNOWN])
    leaks = [
        each.header for each in _features(data, labelled) if _tells(each, train.y[labelled], rare)
    ]
    if len(labelled) < _MOST_UNITS and train.bag is not None and (train.y == UNKNOWN).any():
        leaks = list(dict.fromkeys([*leaks, *_leaks_of_bag_labels(data)]))
    if unwanted := [each for each in leaks if may_stop and column_key(each) not in kept]:
        yield suspected_label_leak(unwanted)
    elif leaks:
        yield label_leak(leaks)
    rows = _one_of_each(unit, everyone)
    for attribute, group in train.group.items():
        features = (each for each in _features(data, rows) if column_key(each.header) not in kept)
        if copies := [each.header for each in features if _tells(each, group[rows], rare)]:
            yield attribute_leak(copies, attribute)


def _one_of_each(unit: Array, rows: Array) -> Array:
    """A sample of the rows, no two of one cluster: whatever tells a person would tell her label."""
    shuffled = np.random.default_rng(0).permutation(rows)
    first = np.sort(np.unique(unit[shuffled], return_index=True)[1])
    return np.sort(shuffled[first[:_MOST_UNITS]])


def _features(data: Dataset, rows: Array) -> Iterator[_Feature]:
    encoded, about = data.table_rows("train"), data.preprocessing
    numbers, flagged = list(about["means"]), list(about["flagged"])
    for place, header in enumerate(column_headers(about) if len(rows) else ()):
        if place >= len(numbers):
            yield _Feature(header, encoded.codes[rows, place - len(numbers)], False)
            continue
        values = encoded.numbers[rows, place]
        if numbers[place] in flagged:
            is_blank = encoded.numbers[rows, len(numbers) + flagged.index(numbers[place])] > 0
            values = np.where(is_blank, np.nan, values)
        yield _Feature(header, values, True)


def _tells(feature: _Feature, target: Array, rare: float) -> bool:
    """Whether the column nearly settles the target, by its values or their order, or the reverse.

    The reverse finds a flag for one class of many, or for several groups merged.
    """
    by_value = _common_values(feature.values, rare)
    return (
        _settles(by_value, target)
        or _settles(target, by_value)
        or (feature.is_number and _settles(_steps(feature.values, target), target))
    )


def _common_values(values: Array, rare: float) -> Array:
    """Each row's value as a code, with 0 for all the rare ones."""
    _, codes, rows = np.unique(values, return_inverse=True, return_counts=True)
    is_common = rows >= max(_FEWEST_ROWS_OF_A_VALUE, rare * len(values))
    return np.asarray((is_common.cumsum() * is_common)[codes])


def _steps(values: Array, target: Array) -> Array:
    """Each number's quantile, with a further cut at the best threshold, and 0 for a blank."""
    is_given = ~np.isnan(values)
    if not is_given.any():
        return np.zeros(len(values), int)
    order = values[is_given].argsort()
    ordered, is_commonest = values[is_given][order], target == np.bincount(target).argmax()
    lead = np.where(is_commonest[is_given][order], 1, -1).cumsum()
    ends = np.flatnonzero(np.append(ordered[1:] != ordered[:-1], True))
    best = ends[np.abs(2 * lead[ends] - lead[-1]).argmax()]
    count = min(_MOST_STEPS, len(ordered) // (4 * _FEWEST_ROWS_OF_A_VALUE) + 1)
    cuts = np.unique(ordered[[best, *(np.arange(1, count) * len(ordered) // count)]])
    return np.where(is_given, cuts.searchsorted(values) + 1, 0)


def _settles(codes: Array, target: Array) -> bool:
    """Whether a row's target is nearly always the commonest among the other rows of its code."""
    totals = np.bincount(target)
    if (errors := len(target) - totals.max()) < _FEWEST_ERRORS:
        return False
    table = np.bincount(codes * len(totals) + target, minlength=(codes.max() + 1) * len(totals))
    table = table.reshape(-1, len(totals))
    # A tie goes to the class that is commoner overall.
    votes = table + totals / (2 * len(target))
    runner_up = np.partition(votes, -2, axis=1)[:, -2:-1]
    return bool(table[votes - 1 <= runner_up].sum() <= (1 - NEARLY) * errors)


def _leaks_of_bag_labels(data: Dataset) -> Iterator[str]:
    """The columns whose highest or lowest value in a bag tells the bag's label."""
    bag, bag_label = data["train"].bags()
    rows = np.flatnonzero(bag < _MOST_UNITS)
    rows = rows[bag[rows].argsort(kind="stable")]
    bags, starts = np.unique(bag[rows], return_index=True)
    label, of_row = bag_label[bags], bag_label[bag[rows]]
    for header, values, is_number in _features(data, rows):
        if not is_number:
            codes = _common_values(values, _RARE_AMONG_ALIKE_ROWS)
            values = (np.bincount(codes, of_row) / np.maximum(np.bincount(codes), 1))[codes]
        extremes = (np.maximum, np.fmax, np.fmin)
        if any(_settles(_steps(each.reduceat(values, starts), label), label) for each in extremes):
            yield header
