"""The tests of sums of rates, and of means with rare bad rows."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import stats

from fairtune.core.counts import Rates, Vocabulary
from fairtune.core.scores import Truth
from fairtune.metrics import BUILT_IN, Evaluation
from fairtune.metrics.binomial import sum_floor, sum_score
from fairtune.metrics.inference import interval, p_value, why_no_test, why_untested
from fairtune.metrics.measuring import figure
from fairtune.metrics.rates import wilson
from tests.helpers import BINARY


def results_of(label, score, **columns):
    scores = Truth(BINARY, label, {"sex": np.arange(len(label)) % 2}, **columns).scored(score)
    return Evaluation(scores.counts, scores=scores)


def test_only_a_figure_that_the_rows_do_not_give_has_no_test():
    [untested] = [each for each in BUILT_IN.metrics if not (each.test and each.margin)]
    assert untested.name == "feature_similarity"
    assert "trainer reports it" in why_no_test(untested)


@pytest.mark.parametrize(
    ("sizes", "bound"), [((2, 3, 30), 0.5), ((8, 8, 8), 0.1), ((6, 9, 9), 0.7)]
)
def test_no_mean_of_tiny_cells_at_the_limit_passes_more_than_its_level(sizes, bound):
    tables, factors = np.array(list(product(*(range(n + 1) for n in sizes)))), np.full(3, 1 / 3)
    tables = tables[(tables / sizes).mean(axis=1) > bound]
    scores = np.array([sum_score(Rates(each, np.array(sizes)), factors, bound) for each in tables])
    two = np.array(list(product(np.linspace(0, 1, 21), repeat=2)))
    rates = np.c_[two, 3 * bound - two.sum(axis=1)]
    rates = rates[(rates[:, 2] >= 0) & (rates[:, 2] <= 1)]
    chances = stats.binom.pmf(tables[:, None], sizes, rates).prod(axis=2)
    for level in (0.05, 0.005):
        assert 0 < chances[scores >= stats.norm.isf(level)].sum(axis=0).max() <= level


@pytest.mark.parametrize("hits", [0, 3, 15])
def test_the_mean_of_many_equal_cells_has_the_interval_of_their_pooled_rows(hits):
    cells = Rates(np.full(100, hits), np.full(100, 15))
    [pooled], _ = wilson(Rates(np.array([100 * hits]), np.array([1500])), 1.96)
    assert sum_floor(cells, np.full(100, 0.01), 1.96) == pytest.approx(pooled, abs=1e-6)


def test_an_images_gap_is_tested_as_the_difference_that_it_is():
    vocabulary = Vocabulary(("a", "b"), {"bg": ("a", "b"), "obj": ("a", "b")})

    def images(sizes):
        label = np.repeat([0, 1], sum(sizes))
        bg, obj = (np.tile(np.repeat(flips, sizes), 2) for flips in ([0, 1, 0, 1], [0, 0, 1, 1]))
        return label, {"bg": label ^ bg, "obj": label ^ obj}

    label, group = images([5000] * 4)
    accuracy, mix = np.array([0.9, 0.7, 0.8, 0.4]), np.array([0.8, 0.1, 0.1, 0])
    is_wrong = np.tile((np.arange(5000) >= 5000 * accuracy[:, None]).ravel(), 2)
    counts = Truth(vocabulary, label, group).tally(label ^ is_wrong)
    results = Evaluation(counts, vocabulary.cell_counts(*images([8, 1, 1, 0])))
    catalog = BUILT_IN.on(vocabulary.attributes)
    for name, factors in (
        ("in_distribution_accuracy", mix),
        ("accuracy_gap_bg", [0, 1, 0, 0] - mix),
    ):
        true, error = factors @ accuracy, np.sqrt(factors**2 @ (accuracy * (1 - accuracy)) / 10_000)
        assert figure(catalog[name], results) == pytest.approx(true)
        ends = interval(catalog[name], results)
        assert ends == pytest.approx(stats.norm.interval(0.95, true, error), abs=3e-4)
        assert 0.05 <= p_value(catalog[name], results, true - 1.645 * error) < 0.06


@pytest.mark.parametrize("wrong", [0, 1, 5])
def test_sure_and_wrong_scores_are_tested_as_the_rare_events_that_they_are(wrong):
    label = np.arange(4000) % 2
    results = results_of(label, 1.0 * (label ^ (np.arange(4000) < wrong)))
    expected = 9.0
    bound = expected / 4000 * -np.log(np.finfo(float).eps)
    exact = stats.poisson.cdf(wrong, expected)
    assert p_value(BUILT_IN["log_loss"], results, bound) == pytest.approx(exact, rel=0.03)


def test_classes_that_do_not_overlap_certify_only_what_the_rule_of_three_allows():
    label = (np.arange(1000) < 60).astype(int)
    results = results_of(label, 0.2 + 0.6 * label)
    assert p_value(BUILT_IN["auc"], results, 1 - 3 / 60) == pytest.approx(np.exp(-3))


def test_on_many_rows_the_test_of_auc_is_delongs():
    rng = np.random.default_rng(0)
    label = rng.integers(0, 2, 40_000)
    results = results_of(label, stats.norm.cdf(label + rng.normal(size=40_000)))
    low, _ = interval(BUILT_IN["auc"], results)
    assert p_value(BUILT_IN["auc"], results, low) == pytest.approx(0.025, abs=0.003)


@pytest.mark.parametrize(("name", "rows", "bound"), [("auc", 500, 0.5), ("log_loss", 29, 30)])
def test_too_few_rows_have_no_test_and_no_interval(name, rows, bound):
    label = (np.arange(rows) < 20).astype(int)
    results = results_of(label, np.linspace(0, 0.6, rows) + 0.4 * label)
    assert np.isnan(p_value(BUILT_IN[name], results, bound))
    assert interval(BUILT_IN[name], results) is None
    assert "needs 30 rows" in why_untested(BUILT_IN[name], results, bound)


@pytest.mark.parametrize(("name", "bound"), [("bag_accuracy", 0.5), ("bag_log_loss", 2)])
def test_bags_that_mix_clusters_have_no_test(name, bound):
    rows = np.arange(2000)
    label = (rows % 7 == 0).astype(int)
    bags = {"bag": rows // 2, "bag_label": label.reshape(-1, 2).max(axis=1)}
    within = results_of(label, 0.1 + 0.8 * label, cluster=rows // 4, **bags)
    assert p_value(BUILT_IN[name], within, bound) < 0.001
    truth = replace(within.scores.truth, cluster=rows % 500)
    across = replace(within, scores=replace(within.scores, truth=truth))
    assert np.isnan(p_value(BUILT_IN[name], across, bound))
    assert "mix rows of different clusters" in why_untested(BUILT_IN[name], across, bound)
