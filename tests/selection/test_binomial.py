from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from fairtune.core.counts import Rates
from fairtune.metrics.binomial import gap_p_value, gap_score, rate_p_value


def rates(most):
    return st.integers(1, most).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


def score(hits, size, other_hits, other_size, bound):
    first, second = Rates(np.array(hits), size), Rates(np.array(other_hits), other_size)
    return gap_score(first, second, bound)


@given(rate=rates(100_000), bound=st.sampled_from([0, 0.01, 0.5, 0.9, 1]))
def test_a_rates_p_value_is_scipys_exact_one(rate, bound):
    expected = stats.binomtest(*rate, bound, alternative="greater").pvalue
    assert rate_p_value(*rate, bound) == pytest.approx(expected, abs=1e-9)


@given(first=rates(500), second=rates(500), bound=st.sampled_from([0.01, 0.05, 0.4]))
def test_the_scores_variance_is_at_the_likeliest_rates_on_the_limit(first, second, bound):
    def cost(rate):
        return -stats.binom.logpmf(
            [first[0], second[0]], [first[1], second[1]], [rate + bound, rate]
        ).sum()

    q = optimize.minimize_scalar(cost, bounds=(0, 1 - bound), options={"xatol": 1e-10}).x
    variance = (q + bound) * (1 - q - bound) / first[1] + q * (1 - q) / second[1]
    expected = (bound - first[0] / first[1] + second[0] / second[1]) / np.sqrt(variance)
    assert score(*first, *second, bound) == pytest.approx(expected, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize(
    ("size", "other_size", "bound"), [(20, 20, 0.2), (70, 8, 0.3), (6, 90, 0.1)]
)
def test_no_true_rates_over_the_limit_pass_more_than_5_percent_of_tables(size, other_size, bound):
    tables = np.array(list(product(range(size + 1), range(other_size + 1))))
    passed = tables[
        [gap_p_value(k, size, j, other_size, bound) <= 0.05 for k, j in tables.tolist()]
    ]
    chances = [
        stats.binom.pmf(passed, [size, other_size], [min(rate + gap, 1), rate]).prod(axis=1).sum()
        for gap in (bound, bound + 0.05)
        for rate in np.linspace(0, 1 - gap, 200)
    ]
    # Near 5% too, or the test would waste audit data.
    assert 0.035 < max(chances) <= 0.05


def test_on_large_groups_the_exact_test_agrees_with_the_normal_one():
    cells = (60_500, 400_000, 10_300, 100_000, 0.05)
    assert gap_p_value(*cells) == pytest.approx(stats.norm.sf(score(*cells)), abs=0.003)
    assert 0.02 < gap_p_value(*cells) < 0.1
