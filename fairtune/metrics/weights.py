"""Weighted rows as the number of equal rows that are as precise, for intervals and tests."""

from collections.abc import Callable

import numpy as np

from fairtune.counts import Array, Rates
from fairtune.metrics.evaluation import Evaluation

LEAST_EFFECTIVE_ROWS = 30
"""Below this, a test that holds only in large samples gives no p-value."""

_ROUNDING = 1e-6


def effective_size(sums: Array, squares: Array, values: Array) -> Array:
    """How many equal rows give as precise a mean, of outcomes with these `values` and weights.

    It is the smaller of Kish's size and Korn and Graubard's. The second allows for weights that go
    with the outcome, but alone it would trust a sample that lacks the heavy rows of one outcome.
    """
    total = sums.sum(axis=-1)
    deviations = np.square(values - (sums @ values / total)[..., None])
    spread = (sums * deviations).sum(axis=-1) * total / (squares * deviations).sum(axis=-1)
    return np.asarray(np.fmin(total**2 / squares.sum(axis=-1), spread))


def effective_rates(rates_of: Callable[[Evaluation], Rates], results: Evaluation) -> Rates:
    """The same rates, out of their effective sizes. Without weights, they are the counts."""
    rates = rates_of(results)
    if results.squared is None:
        return rates
    sums, squares = (
        np.stack([np.maximum(sizes - hits, 0), hits], axis=-1)
        for hits, sizes in (rates, rates_of(results.squared))
    )
    sizes = effective_size(sums, squares, np.array([0, 1]))
    return Rates(sizes * np.minimum(rates.hits / rates.sizes, 1), sizes)


def are_too_few(sizes: Array, results: Evaluation) -> bool:
    """Whether few weighted rows dominate one of these effective sizes."""
    return results.counts.weights is not None and sizes.min() < LEAST_EFFECTIVE_ROWS - _ROUNDING


def rounded_down(rates: Rates) -> Rates:
    """Whole counts for an exact test, with no higher a rate and no more rows."""
    sizes = np.floor(rates.sizes + _ROUNDING)
    hits = np.floor(rates.hits / rates.sizes * sizes + _ROUNDING)
    return Rates(hits.astype(np.int64), sizes.astype(np.int64))


def rounded_up(rates: Rates) -> Rates:
    """Whole counts for an exact test, with no lower a rate and no more rows."""
    return misses(rounded_down(misses(rates)))


def misses(rates: Rates) -> Rates:
    """The rates of the other outcome."""
    return Rates(rates.sizes - rates.hits, rates.sizes)
