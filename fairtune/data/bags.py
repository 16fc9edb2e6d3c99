"""Building bags from instances, for data that has none. Labels play no part in who shares a bag."""

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from fairtune.counts import Array

MAX_CLUSTERS = 500
_MAX_ITERATIONS = 20


def similarity_clusters(features: dict[str, Array], bag_size: int, seed: int) -> dict[str, Array]:
    """Each split's rows assigned to k-means clusters of the training features."""
    train = features["train"]
    # With fewer than a few bags to a cluster, most bags would be short leftovers.
    n_clusters = int(np.clip(len(train) // (4 * bag_size), 1, MAX_CLUSTERS))
    k_means = KMeans(
        n_clusters, init="random", n_init=1, max_iter=_MAX_ITERATIONS, random_state=seed
    )
    # Threads add up partial sums in any order, which can move a row to another cluster.
    with threadpool_limits(1):
        k_means.fit(train)
        return {name: k_means.predict(rows) for name, rows in features.items()}


def cut_into_bags(cluster: Array, bag_size: int, rng: np.random.Generator) -> Array:
    """Each row's bag: every cluster is shuffled and cut up, and its last bag may be smaller."""
    order = np.lexsort((rng.permutation(len(cluster)), cluster))
    ordered = cluster[order]
    place_in_cluster = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    bag = np.empty(len(order), np.int64)
    bag[order] = np.cumsum(place_in_cluster % bag_size == 0) - 1
    return bag


def label_bags(bag: Array, label: Array) -> Array:
    """A bag is positive when any of its instances is."""
    return (np.bincount(bag, label) > 0).astype(np.int64)
