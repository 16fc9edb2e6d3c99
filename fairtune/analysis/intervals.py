"""Confidence intervals for metrics, from one split's counts."""

from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np

from fairtune.analysis.rates import Rates, compared_rates, correct_rates
from fairtune.counts import Array, Counts
from fairtune.metrics import GAPS, split_metric

Interval = tuple[float, float]
LEVEL = 0.95


def wilson(rates: Rates, comparisons: int = 1) -> tuple[Array, Array]:
    """Each rate's bounds, widened to hold for that many comparisons at once."""
    z = NormalDist().inv_cdf(1 - (1 - LEVEL) / 2 / max(comparisons, 1))
    hits, sizes = rates
    centre = (hits + z**2 / 2) / (sizes + z**2)
    half = z * np.sqrt(hits * (sizes - hits) / sizes + z**2 / 4) / (sizes + z**2)
    return np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)


def intervals_over_seeds(seeds: Sequence[Counts], metrics: Iterable[str]) -> dict[str, Interval]:
    """The mean of the seeds' bounds: they share one test set, so more seeds don't narrow it."""
    found = {}
    for metric in metrics:
        each = [bounds for counts in seeds if (bounds := interval(counts, metric))]
        if each and len(each) == len(seeds):
            low, high = np.mean(each, axis=0).tolist()
            found[metric] = (low, high)
    return found


def interval(counts: Counts, metric: str) -> Interval | None:
    """None for a metric that is undefined, or that doesn't come from these counts alone."""
    plain, attribute = split_metric(metric)
    if attribute not in (None, *counts.vocabulary.attributes):
        return None
    if plain == "unbiased_accuracy" and not attribute and len(counts.vocabulary.attributes) > 1:
        ends = [interval(counts, f"{plain}_{each}") for each in counts.vocabulary.attributes]
        defined = [each for each in ends if each]
        return tuple(np.min(defined, axis=0).tolist()) if len(defined) == len(ends) else None
    with np.errstate(invalid="ignore", divide="ignore"):
        if plain in GAPS:
            low, high = _largest_gap(*compared_rates(counts, metric))
        elif plain == "unbiased_accuracy":
            low, high = _mean_rate(correct_rates(counts, metric))
        elif plain in ("accuracy", "worst_group_accuracy") or (
            plain == "bag_accuracy" and counts.bags is not None
        ):
            low, high = _lowest_rate(correct_rates(counts, metric))
        else:
            return None
    return None if np.isnan([low, high]).any() else (float(low), float(high))


def _largest_gap(first: Rates, second: Rates) -> Interval:
    """Newcombe's interval for each pair. The largest of many is inflated, so its floor is wider."""
    if not len(first.hits):
        return np.nan, np.nan
    p, q, pairs = first.hits / first.sizes, second.hits / second.sizes, len(first.hits) // 2
    lows = p - q - np.hypot(p - wilson(first, pairs)[0], wilson(second, pairs)[1] - q)
    highs = p - q + np.hypot(wilson(first)[1] - p, q - wilson(second)[0])
    return np.maximum(lows.max(), 0), highs.max()


def _lowest_rate(rates: Rates) -> Interval:
    return wilson(rates)[0].min(), wilson(rates, len(rates.hits))[1].min()


def _mean_rate(rates: Rates) -> Interval:
    seen = rates.hits / rates.sizes
    below, above = (float(np.linalg.norm(seen - end)) / len(seen) for end in wilson(rates))
    return seen.mean() - below, seen.mean() + above
