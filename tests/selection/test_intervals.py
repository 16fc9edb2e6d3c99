from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from fairtune.core.counts import Vocabulary
from fairtune.metrics import BUILT_IN, Evaluation, compute_metrics, inference
from tests.helpers import pareto_of
from tests.made_up_sweeps import counts_with, store_trials

FOUR_GROUPS = Vocabulary(("no", "yes"), {"race": tuple("abcd"), "sex": ("f", "m")})


def interval(counts, name):
    return inference.interval(BUILT_IN[name], Evaluation(counts))


def test_accuracy_has_wilsons_interval():
    expected = stats.binomtest(320, 400).proportion_ci(method="wilson")
    assert interval(counts_with(0.8, 0, size=100), "accuracy") == pytest.approx(tuple(expected))


@pytest.mark.parametrize("gap", [0, 0.1])
@pytest.mark.parametrize("metric", ["rd", "eo_race", "worst_group_accuracy", "unbiased_accuracy"])
def test_intervals_cover_the_truth(metric, gap):
    truth = counts_with(0.8, gap, vocabulary=FOUR_GROUPS)
    chances = truth.instances.ravel() / truth.instances.sum()
    drawn = np.random.default_rng(0).multinomial(2000, chances, size=200)
    bounds = np.array(
        [interval(replace(truth, instances=each.reshape(4, 2, 3, 2)), metric) for each in drawn]
    )
    value = compute_metrics(truth)[metric]
    assert np.mean((bounds[:, 0] <= value) & (value <= bounds[:, 1])) >= 0.92
    assert np.ptp(bounds, axis=1).mean() < 0.25


def test_an_undefined_metric_has_no_interval():
    counts = counts_with(0.8, 0)
    counts.instances[0, 1] = 0
    assert [interval(counts, name) for name in ("eo", "worst_group_accuracy", "cost")] == [None] * 3


def test_the_choices_intervals_are_of_test(tmp_path):
    folder = store_trials(tmp_path, [{"val": counts_with(0.8, 0), "test": counts_with(0.7, 0.1)}])
    bounds = pareto_of(folder, "rd", max=0.05).to_dict()["choice"]["test_interval"]
    assert bounds["accuracy"] == pytest.approx((0.693, 0.707), abs=1e-3)
    assert bounds["rd"] == pytest.approx((0.085, 0.115), abs=1e-3)
