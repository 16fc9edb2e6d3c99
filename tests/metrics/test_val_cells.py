"""The warnings that an image val can't measure a metric."""

import numpy as np
import pytest

from fairtune.core.counts import Vocabulary
from fairtune.data.dataset import SHOWN
from fairtune.metrics import BUILT_IN
from fairtune.metrics.val_cells import val_findings

SKEWED, EVEN = [[950, 50], [50, 950]], [[100, 100], [100, 100]]
NAMES = [
    "accuracy",
    "unbiased_accuracy",
    "conflicting_accuracy",
    "worst_group_accuracy",
    "eo",
    "rd",
]


def cautions(train, val, test, names=NAMES):
    *groups, classes = np.shape(val)
    attributes = {name: tuple(map(str, range(n))) for name, n in zip("ab", groups, strict=False)}
    vocabulary = Vocabulary(tuple(map(str, range(classes))), attributes)
    padding = [(0, 0)] * len(groups) + [(0, 1)]
    counts = (np.pad(each, padding) for each in (train, val, test))
    return val_findings([BUILT_IN.on(attributes)[name] for name in names], vocabulary, *counts)


@pytest.mark.parametrize(
    ("train", "val", "test", "expected"),
    [
        (SKEWED, EVEN, EVEN, []),
        (SKEWED, SKEWED, SKEWED, []),
        (SKEWED, SKEWED, EVEN, NAMES[:1]),
        (np.zeros((2, 2), int), SKEWED, EVEN, NAMES[:1]),
        (SKEWED, [[100, 4], [196, 100]], EVEN, NAMES[1:5]),
        (SKEWED, [[4, 100], [100, 196]], EVEN, [NAMES[1], *NAMES[3:5]]),
        (np.eye(10, dtype=int) * 99 + 1, np.full((10, 10), 10), np.full((10, 10), 99), NAMES[3:5]),
    ],
)
def test_each_metric_is_warned_of_by_the_cells_that_it_reads(train, val, test, expected):
    assert [name for name in NAMES if cautions(train, val, test, [name])] == expected


def test_a_warning_gives_the_counts():
    [shifted] = cautions(SKEWED, SKEWED, EVEN)
    assert (shifted.code, shifted.severity) == ("val-bias-shift", "warns")
    assert [shifted.facts[key] for key in ("attribute", "train", "val", "test")] == [
        "a",
        0.05,
        0.05,
        0.5,
    ]
    [small] = cautions(SKEWED, [[100, 4], [196, 100]], EVEN)
    assert small.code == "small-val-cells"
    assert [small.facts[key] for key in ("label", "attribute", "group", "images")] == [
        "1",
        "a",
        "0",
        4,
    ]


def test_an_accuracy_gap_needs_images_that_conflict_in_its_way():
    biased = np.array([[[900, 3], [50, 50]], [[50, 50], [3, 900]]])
    [both] = cautions(biased, biased, biased, ["accuracy_gap_a", "accuracy_gap_a_and_b"])
    assert both.code == "few-conflicting-images"
    assert both.facts == {"metrics": ["accuracy_gap_a_and_b"], "images": 6}


def test_biased_mnist_gets_none(biased_mnist):
    vocabulary, shown = biased_mnist.vocabulary, map(biased_mnist.__getitem__, SHOWN)
    val, test = (vocabulary.cell_counts(each.y, each.group) for each in shown)
    assert val_findings(BUILT_IN.metrics, vocabulary, biased_mnist.train_counts(), val, test) == []
