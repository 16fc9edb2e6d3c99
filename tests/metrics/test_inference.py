"""The metrics' tests and intervals: exact where rows are equal, and never fooled by weights."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import score_test_proportions_2indep

from benchmarks.metric_tests import LIMITS, Layout, population, results_of, simulate
from fairtune.core.counts import Rates
from fairtune.metrics import BUILT_IN, Evaluation
from fairtune.metrics.binomial import cost_p_value, gap_p_value, ratio_p_value, ratio_score
from fairtune.metrics.inference import interval, margin, p_value, why_untested
from fairtune.metrics.measuring import figure

TESTED = [metric.for_limit(side) for metric, side in LIMITS]


@pytest.fixture(scope="module")
def sample():
    everyone = population(Layout(0, 0.5, 0), "no weights", np.random.default_rng(0))
    return results_of(everyone, np.arange(2000))


def weighted(results, weight):
    scores = replace(results.scores, truth=replace(results.scores.truth, weight=weight))
    return Evaluation(scores.counts, results.train_counts, scores)


def looser(metric, side, results, by):
    return figure(metric, results) + (by if side == "<=" else -by)


def worst_chance_of_passing(p_value_of, sizes, true_rates):
    tables = np.array(list(product(*(range(size + 1) for size in sizes))))
    passed = tables[[p_value_of(k, sizes[0], j, sizes[1]) <= 0.05 for k, j in tables.tolist()]]
    return max(stats.binom.pmf(passed, sizes, each).prod(axis=1).sum() for each in true_rates)


@pytest.mark.parametrize("sizes", [(20, 20), (40, 8), (7, 45)])
def test_no_true_ratio_at_the_limit_passes_more_than_5_percent_of_tables(sizes):
    rates = [(rate, ratio * rate) for rate in np.linspace(0, 1, 60) for ratio in (0.7, 0.8)]
    worst = worst_chance_of_passing(lambda *cells: ratio_p_value(*cells, 0.8), sizes, rates)
    assert 0.015 < worst <= 0.05


def test_nor_does_a_gap_below_zero_which_is_what_balanced_accuracy_asks():
    rates = [(rate, rate + 0.3) for rate in np.linspace(0, 0.7, 60)]

    def p_value_of(k, n, j, m):
        return gap_p_value(k, n, j, m, -0.3) if k / n - j / m < -0.3 else 1

    assert 0.03 < worst_chance_of_passing(p_value_of, (30, 12), rates) <= 0.05


@pytest.mark.parametrize("costs", [(1, 5), (2, 2), (3, 0)])
def test_nor_does_a_true_cost_at_the_limit(costs):
    size, bound = 40, 0.6
    passed = [
        (first, second, size - first - second)
        for first in range(size + 1)
        for second in range(size + 1 - first)
        if cost_p_value((first, second), size, costs, bound) <= 0.05
    ]
    mixes = np.array([(share, 1 - share) for share in np.linspace(0.01, 1, 40)])
    rates = [each for each in mixes * bound / (mixes @ costs)[:, None] if each.sum() < 1]
    chances = [stats.multinomial.pmf(passed, size, [*each, 1 - each.sum()]).sum() for each in rates]
    assert 0.02 < max(chances) <= 0.05


def test_the_ratios_score_is_statsmodels_and_its_exact_test_agrees_on_large_groups():
    cells = (30_000, 100_000, 4900, 20_000)
    expected = score_test_proportions_2indep(
        *cells[2:], *cells[:2], value=0.8, compare="ratio", correction=False
    ).statistic
    first, second = Rates(*np.array(cells[:2])), Rates(*np.array(cells[2:]))
    assert ratio_score(first, second, 0.8) == pytest.approx(expected)
    assert ratio_p_value(*cells, 0.8) == pytest.approx(stats.norm.sf(expected), abs=0.003)


@pytest.mark.parametrize(("metric", "side"), LIMITS, ids=lambda each: getattr(each, "name", each))
def test_a_test_passes_a_loose_limit_fails_a_broken_one_and_agrees_with_its_margin(
    sample, metric, side
):
    tested = metric.for_limit(side)
    low, high = interval(metric, sample)
    broken, close, loose = (looser(metric, side, sample, k * (high - low)) for k in (-0.1, 0.4, 2))
    assert p_value(tested, sample, loose) < 0.001 < 0.5 < p_value(tested, sample, broken)
    assert margin(tested, sample, broken) < 0
    exact = stats.norm.isf(p_value(tested, sample, close))
    assert margin(tested, sample, close) == pytest.approx(exact, abs=0.25)


def test_equal_weights_change_nothing_and_rows_without_weight_narrow_no_interval(sample):
    equal = weighted(sample, np.full(2000, 250.0))
    half = weighted(sample, np.where(np.arange(2000) < 1000, 3.0, 0))
    fewer = results_of(sample.scores, np.arange(1000))
    for metric in (each for each in BUILT_IN.metrics if interval(each, sample)):
        assert interval(metric, equal) == pytest.approx(interval(metric, sample))
        assert interval(metric, half) == pytest.approx(interval(metric, fewer))
    for (metric, side), tested in zip(LIMITS, TESTED, strict=True):
        bound = looser(metric, side, sample, 0.02)
        assert p_value(tested, equal, bound) == pytest.approx(p_value(tested, sample, bound))


def test_where_few_rows_dominate_there_is_no_p_value(sample):
    dominated = weighted(sample, np.where(np.arange(2000) < 25, 1000.0, 1))
    for (metric, side), tested in zip(LIMITS, TESTED, strict=True):
        bound = looser(metric, side, dominated, 0.1)
        assert np.isnan(p_value(tested, dominated, bound))
        assert "uneven weights" in why_untested(tested, dominated, bound)
    assert why_untested(BUILT_IN["rd"], sample, 0.2) == ""


def test_a_metric_that_does_not_allow_for_weights_has_no_interval_or_test_under_them(sample):
    naive, results = (
        replace(BUILT_IN["rd"], allows_for_weights=False),
        weighted(sample, np.ones(2000)),
    )
    assert (interval(naive, results), margin(naive, results, 0.5)) == (None, -np.inf)
    assert np.isnan(p_value(naive, results, 0.5))
    assert p_value(naive, sample, 0.5) == 0


def test_only_a_figure_that_is_neither_good_nor_bad_is_tested_on_both_sides():
    assert BUILT_IN["rd"].for_limit(">=").test is BUILT_IN["f1"].for_limit("<=").test is None


def test_weighted_samples_are_rarely_certified_at_the_limit_and_intervals_cover():
    certified, refused, covered = simulate(Layout(1000, 0.5, 0), "log-normal, sigma 0.7", 40).T
    assert (0.01 < certified.mean() <= 0.06, refused.max()) == (True, 0)
    assert covered.mean() >= 0.93
