import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from hypothesis import given, settings
from hypothesis import strategies as st

from fairtune.core.counts import UNKNOWN, Tally, Vocabulary
from fairtune.metrics import compute_metrics
from tests.helpers import BINARY


def metrics_of(label, predicted, group, vocabulary=BINARY, train_counts=None, **bags):
    groups = {"sex": np.array(group)} if not isinstance(group, dict) else group
    tally = Tally(vocabulary, label=np.array(label), group=groups, **bags)
    return compute_metrics(tally(np.array(predicted)), train_counts)


def people(classes):
    codes = st.integers(0, classes - 1)
    return st.lists(st.tuples(codes, codes, st.integers(0, 2)), min_size=1, max_size=80)


def over_present_groups(rows, classes):
    label, predicted, group = np.array(rows).T
    names, group = np.unique(group, return_inverse=True)
    vocabulary = Vocabulary(tuple("abc"[:classes]), {"sex": tuple(map(str, names))})
    return label, predicted, group, metrics_of(label, predicted, group, vocabulary)


@settings(max_examples=40)
@given(people(2), st.booleans())
def test_gaps_agree_with_fairlearn_wherever_they_are_defined(rows, fill_cells):
    fillers = [(label, 0, group) for label in range(2) for group in range(3)] if fill_cells else []
    label, predicted, group, found = over_present_groups(rows + fillers, 2)
    groups = len(set(group))
    assert (found["rd"] is None) == (groups < 2)
    assert (found["eo"] is None) == (
        groups < 2 or len(set(zip(label, group, strict=True))) < 2 * groups
    )
    for name, oracle in (("rd", demographic_parity_difference), ("eo", equalized_odds_difference)):
        if found[name] is not None:
            assert found[name] == pytest.approx(oracle(label, predicted, sensitive_features=group))


@settings(max_examples=20)
@given(people(3))
def test_rd_over_many_classes_is_fairlearns_worst_class(rows):
    label, predicted, group, found = over_present_groups([*rows, (0, 0, 0), (0, 0, 1)], 3)
    by_class = [
        demographic_parity_difference(label == k, predicted == k, sensitive_features=group)
        for k in range(3)
    ]
    assert found["rd"] == pytest.approx(max(by_class))


def test_eo_over_many_classes_counts_which_wrong_class_is_predicted():
    vocabulary = Vocabulary(("a", "b", "c"), BINARY.attributes)
    found = metrics_of([0, 1, 2] * 2, [1, 1, 2, 2, 1, 2], [0, 0, 0, 1, 1, 1], vocabulary)
    assert found["eo"] == 1


def test_cell_metrics_of_a_small_case():
    # Accuracy by (group, class): f/no 1, f/yes 0, m/no 1/2, m/yes 1.
    train_counts = BINARY.cell_counts(
        np.array([0, 0, 1, 1, 1, 0]), {"sex": np.array([0, 0, 0, 1, 1, 1])}
    )
    found = metrics_of(
        [0, 0, 1, 0, 0, 1], [0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 1], train_counts=train_counts
    )
    assert found == pytest.approx(
        {
            "accuracy": 4 / 6,
            "rd": 2 / 3,
            "eo": 1,
            "unbiased_accuracy": 2.5 / 4,
            "worst_group_accuracy": 0,
            "conflicting_accuracy": 0.25,
        }
    )


def test_a_bag_is_predicted_positive_when_any_instance_is():
    bags = {"bag": np.array([0, 0, 1, 1, 2]), "bag_label": np.array([1, 0, 1])}
    found = metrics_of([1, 0, 0, 0, 1], [0, 1, 0, 0, 0], [0, 1, 0, 1, 0], **bags)
    assert found["bag_accuracy"] == pytest.approx(2 / 3)


def test_what_cannot_be_measured_is_null():
    unlabelled = metrics_of([UNKNOWN] * 4, [0, 1, 1, 1], [0, 0, 1, 1])
    assert {name for name, value in unlabelled.items() if value is not None} == {"rd"}
    absent_group = metrics_of([0, 1], [0, 1], [0, 0])
    assert {name for name, value in absent_group.items() if value is not None} == {"accuracy"}


def test_with_several_attributes_the_plain_name_is_the_worst():
    vocabulary = Vocabulary(BINARY.classes, {"sex": ("f", "m"), "age": ("young", "old")})
    groups = {"sex": np.array([0, 0, 1, 1]), "age": np.array([0, 1, 0, 1])}
    found = metrics_of([0, 1, 1, 0], [0, 1, 0, 1], groups, vocabulary)
    assert (found["rd_sex"], found["rd_age"], found["rd"]) == (0, 1, 1)
