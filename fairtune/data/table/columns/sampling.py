"""The columns that say how rows were sampled: bags, clusters and weights."""

import numpy as np
import pandas as pd

from fairtune.core.counts import UNKNOWN, Array
from fairtune.core.errors import InputError, quoted
from fairtune.core.spelling import spelled
from fairtune.data.table.columns.cells import Column
from fairtune.data.table.columns.numbers import Numbers, usual_mark
from fairtune.data.values import SPLITS


def refuse_rounded_ids(column: Column, units: str) -> None:
    """Raise `InputError` for ids like 2.01801E+12."""
    column.refuse(
        column.by_row(column.texts.str.fullmatch(r"(?i)[0-9]([.,][0-9]+)?e\+[0-9]+")),
        f"is an id that a spreadsheet has rounded, which merges {units}; save the ids as text",
    )


class NamedBags:
    def __init__(self, column: Column) -> None:
        column.refuse(column.is_missing, "names no bag; every row needs one")
        refuse_rounded_ids(column, "bags")
        self._column = column
        # Ids keep their letter case and leading zeros: two that differ only so may be two bags.
        ids, _ = pd.factorize(column.texts.str.replace(r"^([0-9]+)\.0$", r"\1", regex=True))
        self.of_row: Array = pd.factorize(column.by_row(ids))[0]

    def agreed(self, column: Column, codes: Array, noun: str) -> Array:
        """Each row's value for its bag. One row may give it for the whole bag."""
        given = np.flatnonzero(codes != UNKNOWN)
        bags, first = np.unique(self.of_row[given], return_index=True)
        witness_of_bag = np.full(self.of_row.max() + 1, -1)
        witness_of_bag[bags] = given[first]
        witness = witness_of_bag[self.of_row]
        column.refuse(witness < 0, f"leaves its bag without a {noun}")
        if (differs := (codes != UNKNOWN) & (codes != codes[witness])).any():
            second = int(differs.argmax())
            both = " and ".join(
                f"{column.cell(index)} in {column.row(index)}"
                for index in (witness[second], second)
            )
            raise InputError(
                f"{column.source}: column {quoted(column.header)}: "
                f"bag {self._column.cell(second)} has two {noun}s: {both}"
            )
        return np.asarray(codes[witness])


def read_clusters(column: Column) -> Array:
    """Each row's cluster, numbered from 0 in the order of the rows.

    Ids that differ only in letter case or leading zeros are one: merging two is the safe mistake.
    """
    column.refuse(
        column.is_missing, "names no cluster; give a row that stands alone an id of its own"
    )
    refuse_rounded_ids(column, "clusters")
    return pd.factorize(column.by_row(pd.factorize(column.keys)[0]))[0]


def joined(cluster: Array, bag: Array | None) -> Array:
    """The clusters, with those that share a bag made one."""
    if bag is None:
        return cluster
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first_bag = cluster.max() + 1
    nodes = first_bag + bag.max() + 1
    links = coo_array((np.ones(len(bag), bool), (cluster, first_bag + bag)), (nodes, nodes))
    return np.asarray(pd.factorize(connected_components(links, directed=False)[1][cluster])[0])


def rows_apart(unit: Array, place: Array) -> tuple[Array, Array]:
    """The rows that aren't in the place of their unit's first row, and that first row for each."""
    first = np.unique(unit, return_index=True)[1][unit]
    strays = np.flatnonzero(place != place[first])
    return strays, first[strays]


def check_whole(column: Column, cluster: Array, split_of: Array) -> None:
    """Raise `InputError` if the splits that a file states put a cluster's rows apart."""
    strays, first = rows_apart(cluster, split_of)
    if strays.size:
        both = " and ".join(
            f"in {SPLITS[split_of[index]]} (row {column.rows[index]})"
            for index in (first[0], strays[0])
        )
        raise InputError(
            f"{column.source}: column {quoted(column.header)}: cluster {column.cell(strays[0])} is "
            f"{both}; put all its rows in one split, or give fractions in {spelled('data.split')}"
        )


def read_weights(
    column: Column, separator: str | None, stated: str | None = None, usual: str | None = None
) -> Array:
    """Each row's weight. `stated` and `usual` are decimal marks, as `Numbers.by_row` takes them."""
    numbers = Numbers(column)
    usual = usual or usual_mark([numbers], separator)
    weight = numbers.by_row(stated, usual, "every row needs a weight of 0 or more")
    column.refuse(np.isnan(weight), "gives no weight; fill it in, or remove the row")
    column.refuse(weight < 0, "is a negative weight; every row needs one of 0 or more")
    return weight
