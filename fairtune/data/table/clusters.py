"""Clusters that a column names: rows that were sampled together, and so share a split."""

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.core.errors import InputError, quoted
from fairtune.core.spelling import spelled
from fairtune.data.dataset import SPLITS
from fairtune.data.table.bags import refuse_rounded_ids
from fairtune.data.table.column import Column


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
