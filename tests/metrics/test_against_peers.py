"""The figures beside Fairlearn's and scikit-learn's, and the terms that rules are fitted to."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from fairtune.core.counts import UNKNOWN, Costs, Counts, Criteria, Vocabulary
from fairtune.core.scores import Truth
from fairtune.metrics import BUILT_IN, Evaluation, measure
from fairtune.metrics.by_group import rates_by_group
from fairtune.metrics.measuring import figure, parts_of
from fairtune.metrics.small_groups import groups_left_out
from fairtune.rules.goal import can_be_fitted

ATTRIBUTES = {"sex": ("f", "m"), "age": ("young", "mid", "old")}
SEEDS = st.integers(0, 10**6)
WITH_TERMS = [each for each in BUILT_IN.metrics if each.terms and can_be_fitted(each)]


def scored(seed, is_weighted, classes=2, rows=90, **criteria):
    """Every combination of groups, label and prediction has a row with some weight."""
    rng, shape = np.random.default_rng(seed), (2, 3, classes, classes)
    every = np.arange(np.prod(shape))
    cells = np.append(every, rng.choice(every, rows - len(every)))
    sex, age, label, predicted = np.unravel_index(cells, shape)
    weight = rng.lognormal(size=rows) * (rng.random(rows) < 0.9) + (np.arange(rows) < len(every))
    truth = Truth(
        Vocabulary(tuple("abc"[:classes]), ATTRIBUTES, Criteria(**criteria)),
        label,
        {"sex": sex, "age": age},
        weight=weight if is_weighted else None,
    )
    return truth.scored(rng.multinomial(6, np.ones(classes) / classes, rows) / 6, predicted)


@settings(max_examples=20)
@given(SEEDS, st.booleans())
def test_figures_over_all_rows_are_scikit_learns(seed, is_weighted):
    scores = scored(seed, is_weighted, costs=Costs(5, 2))
    found, label = measure(scores), scores.truth.label
    weights = {"sample_weight": scores.truth.weight}
    confusion = sklearn.confusion_matrix(label, scores.predicted, normalize="all", **weights)
    expected = {
        name: getattr(sklearn, f"{name}_score")(label, scores.predicted, **weights)
        for name in ("accuracy", "precision", "recall", "f1", "balanced_accuracy")
    } | {
        "auc": sklearn.roc_auc_score(label, scores.score, **weights),
        "log_loss": sklearn.log_loss(label, scores.score, **weights),
        "selection_rate": fairlearn.selection_rate(label, scores.predicted, **weights),
        "false_positive_rate": confusion[0, 1] / confusion[0].sum(),
        "false_negative_rate": confusion[1, 0] / confusion[1].sum(),
        "expected_cost": 5 * confusion[0, 1] + 2 * confusion[1, 0],
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@settings(max_examples=10)
@given(SEEDS, st.booleans())
def test_three_classes_get_the_metrics_that_have_a_meaning_there(seed, is_weighted):
    scores = scored(seed, is_weighted, classes=3)
    found, label = measure(scores), scores.truth.label
    weights = {"sample_weight": scores.truth.weight}
    expected = {
        "balanced_accuracy": sklearn.balanced_accuracy_score(label, scores.predicted, **weights),
        "auc": sklearn.roc_auc_score(label, scores.score, multi_class="ovr", **weights),
        "log_loss": sklearn.log_loss(label, scores.score, **weights),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found.keys().isdisjoint(["rate_ratio", "tpr_gap", "f1", "expected_cost"])


@settings(max_examples=8)
@given(SEEDS, st.booleans(), st.booleans())
def test_gaps_and_the_ratio_are_fairlearns_under_its_names(seed, is_weighted, intersect):
    scores = scored(seed, is_weighted, intersect=intersect)
    truth = scores.truth
    groups = pd.DataFrame(truth.group) if intersect else truth.group["age"]
    given = {"sensitive_features": groups, "sample_weight": truth.weight}
    names = [name for each in BUILT_IN.metrics if each.by_attribute for name in each.other_names]
    theirs = {"fnr_gap": "false_negative_rate_difference"}
    expected = {
        name: getattr(fairlearn, theirs.get(name, name))(truth.label, scores.predicted, **given)
        for name in names
    }
    precision_gap = fairlearn.make_derived_metric(
        metric=sklearn.precision_score, transform="difference"
    )
    expected["precision_gap"] = precision_gap(truth.label, scores.predicted, **given)
    suffix = "" if intersect else "_age"
    found = measure(scores, named=[name + suffix for name in names])
    assert {name: found[name + suffix] for name in expected} == pytest.approx(expected)
    accuracy_gap = fairlearn.accuracy_score_difference(truth.label, scores.predicted, **given)
    assert found["accuracy_gap" if intersect else "accuracy_gap_by_age"] == pytest.approx(
        accuracy_gap
    )
    apart = measure(scored(seed, is_weighted))
    assert (found["rd_sex"], found["tpr_gap_age"]) == (apart["rd_sex"], apart["tpr_gap_age"])


def test_the_favourable_class_changes_the_ratio_alone():
    usual, other = (measure(scored(0, True, favourable=each)) for each in (1, 0))
    truth, refused = scored(0, True).truth, 1 - scored(0, True).predicted
    expected = fairlearn.demographic_parity_ratio(
        truth.label, refused, sensitive_features=truth.group["age"], sample_weight=truth.weight
    )
    assert other["rate_ratio_age"] == pytest.approx(expected)
    changed = {name for name in usual if usual[name] != other[name]}
    assert changed == {"rate_ratio", "rate_ratio_sex", "rate_ratio_age"}


@settings(max_examples=10)
@given(SEEDS)
def test_a_whole_weight_counts_as_that_many_copies(seed):
    scores = scored(seed, False, costs=Costs(1, 3), intersect=True)
    truth, copies = scores.truth, np.random.default_rng(seed).integers(1, 4, len(scores.truth))
    rows = np.arange(len(truth)).repeat(copies)
    group = {name: codes[rows] for name, codes in truth.group.items()}
    copied = Truth(truth.vocabulary, truth.label[rows], group)
    expected = measure(copied.scored(scores.score[rows], scores.predicted[rows]))
    weighted = replace(truth, weight=copies / 7).scored(scores.score, scores.predicted)
    assert measure(weighted) == pytest.approx(expected)


def test_a_left_out_group_counts_in_no_comparison_but_in_the_rest():
    scores = scored(0, True, left_out=(("age", "mid"),))
    truth, found, whole = scores.truth, measure(scores), measure(scored(0, True))
    kept = truth.group["age"] != 1
    without = Truth(
        Vocabulary(("a", "b"), {"age": ("young", "old")}),
        truth.label[kept],
        {"age": truth.group["age"][kept] // 2},
        weight=truth.weight[kept],
    )
    expected = measure(without.scored(scores.score[kept], scores.predicted[kept]))
    by_age = {BUILT_IN[name].plain_name: found[name] for name in found if name.endswith("_age")}
    assert by_age == pytest.approx({name: expected[name] for name in by_age})
    assert by_age["unbiased_accuracy"] != whole["unbiased_accuracy_age"]
    assert (found["f1"], found["rd_sex"]) == (whole["f1"], whole["rd_sex"])
    assert groups_left_out(truth.vocabulary) == [("age", "mid")]
    assert groups_left_out(truth.vocabulary, ["sex"]) == []
    shown = rates_by_group(scores.counts, "age")["predicted positive"][1]
    assert shown.rate == pytest.approx(
        np.average(scores.predicted[~kept], weights=truth.weight[~kept])
    )


def test_the_calibration_gap_and_the_loss_on_bags_of_a_small_case():
    truth = Truth(
        Vocabulary(("no", "yes"), {"sex": ("f", "m")}),
        np.array([0, 1, 1, UNKNOWN]),
        {"sex": np.array([0, 0, 1, 1])},
        bag=np.array([0, 1, 1, 2]),
        bag_label=np.array([0, 1, 1]),
        weight=np.array([3.0, 1, 3, 1]),
    )
    score = np.array([0.2, 0.6, 0.5, 0.1])
    found = measure(truth.scored(score))
    assert found["calibration_gap"] == pytest.approx((0.6 - 0.4) / 4 + 0.5)
    assert found["bag_accuracy"] == pytest.approx(5 / 6)
    expected = sklearn.log_loss([0, 1, 1], [0.2, 0.8, 0.1], sample_weight=[3, 2, 1])
    unlabelled = measure(replace(truth, label=np.full(4, UNKNOWN)).scored(score))
    assert found["bag_log_loss"] == unlabelled["bag_log_loss"] == pytest.approx(expected)
    from_margins = measure(truth.scored(score * 9, score > 0.4))
    assert [from_margins[name] for name in ("log_loss", "bag_log_loss", "calibration_gap")] == [
        None
    ] * 3


def test_what_a_constant_predictor_leaves_undefined_is_null():
    scores = scored(0, False)
    found = measure(replace(scores, predicted=0 * scores.predicted))
    assert [found[name] for name in ("precision", "precision_gap", "rate_ratio")] == [None] * 3
    assert (found["f1"], found["tpr_gap"], found["balanced_accuracy"]) == (0, 0, 0.5)


@settings(max_examples=30)
@given(SEEDS, st.booleans(), st.sampled_from([0, 0.6]))
def test_the_worst_term_is_the_figure_on_counts_that_are_not_whole(seed, intersect, empty):
    rng = np.random.default_rng(seed)
    vocabulary = Vocabulary(("a", "b"), ATTRIBUTES, Criteria(intersect=intersect))
    full = rng.random((2, 3, 3, 2))
    results = Evaluation(Counts(vocabulary, full * (rng.random(full.shape) >= empty)))

    @np.errstate(invalid="ignore", divide="ignore")
    def terms(metric, results):
        return np.concatenate([metric.terms(part) for part in parts_of(metric, results)])

    for metric in WITH_TERMS:
        own, value = terms(metric, results), figure(metric, results)
        assert own.shape == terms(metric, Evaluation(Counts(vocabulary, full))).shape
        worst = own.min() if metric.direction == "max" else own.max()
        assert np.isnan(worst) if value is None else worst == pytest.approx(value)


def test_two_splits_counts_pool_with_their_weights():
    first, second = (scored(seed, True).counts for seed in (1, 2))
    both = first + second
    assert both.instances.sum() == 180
    assert both.weights.squares == pytest.approx(first.weights.squares + second.weights.squares)
    assert both.if_always(1).weighted[..., 1] == pytest.approx(both.weighted.sum(axis=-1))
