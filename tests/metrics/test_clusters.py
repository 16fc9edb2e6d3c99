"""Intervals and tests for rows that come in clusters."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.clustered_certificates import (
    LIMITS,
    Layout,
    Population,
    between,
    fixed_candidates,
)
from fairtune.core.scores import Truth
from fairtune.metrics import BUILT_IN, Evaluation
from fairtune.metrics.clusters import spread_of
from fairtune.metrics.inference import interval, p_value
from tests.helpers import BINARY


def people(count=1500, copies=1, clustered=True):
    """Each person's row, some times over."""
    rng = np.random.default_rng(0)
    label, group = rng.integers(0, 2, (2, count))
    score = 1 / (1 + np.exp(rng.normal(1 - 2 * label - 0.2 * group)))
    rows = np.arange(count).repeat(copies)
    truth = Truth(BINARY, label[rows], {"sex": group[rows]}, cluster=rows if clustered else None)
    scores = truth.scored(score[rows])
    return Evaluation(scores.counts, scores=scores)


@pytest.mark.parametrize(
    "name", ["accuracy", "rd", "eo", "rate_ratio", "f1", "balanced_accuracy", "auc", "log_loss"]
)
def test_copies_of_a_row_tell_no_more_than_the_row(name):
    once, copied, naive = (
        np.ptp(interval(BUILT_IN[name], each))
        for each in (people(clustered=False), people(copies=9), people(copies=9, clustered=False))
    )
    assert copied == pytest.approx(once, rel=0.05)
    assert naive < 0.7 * once


@pytest.mark.parametrize("name", ["rd", "eo"])
def test_clusters_of_one_row_keep_the_exact_test(name):
    exact = p_value(BUILT_IN[name], people(clustered=False), 0.12)
    assert p_value(BUILT_IN[name], people(), 0.12) == exact


def test_the_variance_of_a_rate_is_that_of_its_clusters_means():
    results = people(200, copies=5)
    hits = (results.predicted == results.label)[::5]

    def accuracy(each):
        table = each.counts.instances.sum(axis=0)
        return np.trace(table)[None], table.sum()[None]

    variance = spread_of(accuracy, results).covariance[0, 0]
    assert variance == pytest.approx(hits.var(ddof=1) / len(hits))


def test_a_few_clusters_or_one_that_dominates_give_no_test():
    assert np.isnan(p_value(BUILT_IN["rd"], people(40, copies=100), 0.5))
    results = people()
    merged = np.maximum(np.arange(1500) - 500, 0)
    scores = replace(results.scores, truth=replace(results.scores.truth, cluster=merged))
    assert np.isnan(p_value(BUILT_IN["rd"], replace(results, scores=scores), 0.5))


@pytest.mark.parametrize("limit", LIMITS, ids=str)
def test_in_a_simulation_only_ignoring_clusters_gives_too_many_wrong_certificates(limit):
    population = Population(Layout("", 1500, between(10, 20), likeness=0.9), rows=100_000)
    shares = fixed_candidates(population, limit, repeats=50)
    assert shares.wrong <= 0.1 < shares.wrong_ignoring_clusters
    assert shares.passed > 0.9
