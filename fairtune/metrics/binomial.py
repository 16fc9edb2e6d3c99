"""One-sided tests on binomial rates. A small p-value or a large score speaks for the limit.

Written with NumPy alone: importing `scipy.stats` takes as long as all of `fairtune pareto`.
"""

import math
from functools import lru_cache

import numpy as np

from fairtune.counts import Array, Rates

_TAIL = 1e-7
"""The most probability that lies beyond `_reach`, on either side."""
_NUISANCE_RATES = 64
_TIE = 1e-9


def rate_score(rates: Rates, bound: float) -> Array:
    """By how many standard errors each rate is above `bound`."""
    variance = max(bound * (1 - bound), _TIE**2) / rates.sizes
    return np.asarray((rates.hits / rates.sizes - bound) / np.sqrt(variance))


def rate_p_value(hits: int, size: int, bound: float) -> float:
    """The exact binomial test of: the rate is at most `bound`."""
    outcomes, [chances] = _binomial(size, np.array([bound]))
    return min(1.0, float(chances[outcomes >= hits].sum()) + _TAIL)


def gap_score(first: Rates, second: Rates, bound: float) -> Array:
    """By how many standard errors first minus second is below `bound`.

    Farrington and Manning's statistic: the variance is taken at the likeliest rates that differ
    by exactly `bound`, which are a cubic's root. So an empty count doesn't look certain.
    """
    p, q = first.hits / first.sizes, second.hits / second.sizes
    ratio = second.sizes / first.sizes
    a = 1 + ratio
    b = -(a + p + ratio * q + bound * (ratio + 2)) / (3 * a)
    c = (bound**2 + bound * (2 * p + a) + p + ratio * q) / a
    d = -p * bound * (1 + bound) / a
    radius = np.sqrt(np.maximum(b**2 - c / 3, _TIE**2))
    angle = np.arccos(np.clip((b**3 - b * c / 2 + d / 2) / radius**3, -1, 1))
    likeliest = np.clip(2 * radius * np.cos((np.pi + angle) / 3) - b, bound, 1)
    other = likeliest - bound
    variance = likeliest * (1 - likeliest) / first.sizes + other * (1 - other) / second.sizes
    return np.asarray((bound - (p - q)) / np.sqrt(np.maximum(variance, _TIE**2)))


@lru_cache(maxsize=100_000)
def gap_p_value(hits: int, size: int, other_hits: int, other_size: int, bound: float) -> float:
    """The exact unconditional test of: the first rate exceeds the other by `bound` or more.

    It is the chance of a score as high as the observed one, at the worst rates that differ by
    `bound`. Only rates that the larger group leaves plausible are tried (Berger and Boos), and
    the chance of the rest is added, so the cost grows with the square root of the sizes.
    """
    if size > other_size:
        return gap_p_value(other_size - other_hits, other_size, size - hits, size, bound)
    seen = other_hits / other_size
    reach = _reach(seen, other_size)
    low, high = max(seen - reach, 0), min(seen + reach, 1 - bound)
    if low > high:
        return _TAIL
    rates = np.linspace(low, high, _NUISANCE_RATES)
    outcomes, chances = _binomial(size, rates + bound)
    others, other_chances = _binomial(other_size, rates)

    def score(first: Array, second: Array) -> Array:
        return gap_score(Rates(first, np.array(size)), Rates(second, np.array(other_size)), bound)

    # The score rises with the other group's hits: bisect for the fewest that reach the observed.
    observed = score(np.array(hits), np.array(other_hits)) - _TIE
    too_few = np.full(len(outcomes), -1)
    for step in 2 ** np.arange(len(others).bit_length())[::-1]:
        tried = np.minimum(too_few + step, len(others) - 1)
        too_few = np.where(score(outcomes, others[tried]) < observed, tried, too_few)
    more_than = 1 - np.pad(other_chances.cumsum(axis=1), [(0, 0), (1, 0)])
    worst = (chances * more_than[:, too_few + 1]).sum(axis=1).max()
    return min(1.0, float(worst) + 6 * _TAIL)


def _reach(rate: float, size: int) -> float:
    """How far a true and an observed rate can lie apart, given either. From Chernoff's bound."""
    scale = -2 * math.log(_TAIL) / size
    return math.sqrt(min(rate, 1 - rate) * scale) + scale


def _binomial(size: int, rates: Array) -> tuple[Array, Array]:
    """The outcomes within reach of these ascending rates, and their chances under each."""
    rates = np.clip(rates, _TIE**2, 1 - _TIE**1.5)
    lowest = math.floor(size * (rates[0] - _reach(rates[0], size)))
    highest = math.ceil(size * (rates[-1] + _reach(rates[-1], size)))
    outcomes = np.arange(max(lowest, 0), min(highest, size) + 1)
    log_ways = np.cumsum(np.log((size - outcomes + 1) / np.maximum(outcomes, 1)))
    logs = log_ways + np.outer(np.log(rates) - np.log1p(-rates), outcomes)
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    return outcomes, weights / weights.sum(axis=1, keepdims=True)
