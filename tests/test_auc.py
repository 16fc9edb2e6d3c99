import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from fairtune.core.counts import UNKNOWN, Vocabulary
from fairtune.core.scores import Scores, Truth
from fairtune.metrics import BUILT_IN, Evaluation, measure
from fairtune.metrics.inference import interval


def scored(label, score, classes=2):
    vocabulary = Vocabulary(tuple("abcd"[:classes]), {"sex": ("f", "m")})
    truth = Truth(vocabulary, np.array(label), {"sex": np.arange(len(label)) % 2})
    return Scores(truth, np.zeros(len(label), int), score if score is None else np.array(score))


def interval_of(scores):
    return interval(BUILT_IN["auc"], Evaluation(scores.counts, scores=scores))


@given(st.lists(st.tuples(st.integers(UNKNOWN, 1), st.integers(-3, 3)), min_size=1, max_size=60))
def test_it_is_scikit_learns_with_ties_and_unlabelled_rows(rows):
    label, score = np.array(rows).T
    found, known = measure(scored(label, score * 7.5))["auc"], label != UNKNOWN
    if len(set(label[known])) < 2:
        assert found is None
    else:
        assert found == pytest.approx(roc_auc_score(label[known], score[known]), abs=1e-9)


@given(st.integers(3, 4), st.integers(0, 1000))
def test_for_many_classes_it_is_the_mean_of_each_against_the_rest(classes, seed):
    rng = np.random.default_rng(seed)
    label = np.append(np.arange(classes), rng.integers(0, classes, 30))
    score = rng.multinomial(4, np.ones(classes) / classes, len(label)) / 4
    expected = roc_auc_score(label, score, multi_class="ovr", average="macro")
    assert measure(scored(label, score, classes))["auc"] == pytest.approx(expected, abs=1e-9)
    assert measure(scored(label % 2, score, classes))["auc"] is None


def test_classes_alone_give_no_auc():
    assert "auc" not in measure(scored([0, 1], None))


def test_its_interval_is_delongs():
    rng = np.random.default_rng(0)
    label = rng.integers(0, 2, 80)
    score = np.round(label + rng.normal(size=80))
    wins = (np.sign(score[label == 1, None] - score[label == 0]) + 1) / 2
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    expected = stats.norm.interval(0.95, wins.mean(), np.sqrt(variance))
    assert interval_of(scored(label, score)) == pytest.approx(expected)
    assert interval_of(scored(label, label)) is None


@pytest.mark.parametrize("classes", [2, 3])
def test_its_interval_covers_the_truth(classes):
    rng, truth, covered = np.random.default_rng(0), stats.norm.cdf(1 / np.sqrt(2)), []
    for _ in range(300):
        label = rng.integers(0, classes, 300)
        score = np.eye(classes)[label] + rng.normal(size=(300, classes))
        low, high = interval_of(scored(label, score[:, 1] if classes == 2 else score, classes))
        covered.append(low <= truth <= high)
    assert 0.92 <= np.mean(covered) <= 0.98
