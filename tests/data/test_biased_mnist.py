import math

import numpy as np
import pytest

from fairtune.data.biased_mnist import COLOURS
from fairtune.data.sources import BiasedMnistSettings, FbBiasedMnistSettings


def by_class_and_colour(data, split):
    return data.vocabulary.cell_counts(data[split].y, data[split].group)[:, :-1].T


def test_all_of_mnist_ships_and_is_split_as_documented(biased_mnist):
    sizes = [len(split.y) for split in biased_mnist.splits.values()]
    assert sizes == [50_000, 5_000, 5_000, 10_000]
    assert biased_mnist["test"].y[:10].tolist() == [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]


def test_a_share_q_of_each_class_has_its_colour_and_the_rest_are_even(biased_mnist):
    for split, q in (("train", 0.99), ("val", 0.1), ("audit", 0.1), ("test", 0.1)):
        for digit, colours in enumerate(by_class_and_colour(biased_mnist, split)):
            assert colours[digit] == math.floor(colours.sum() * q + 1e-9)
            assert np.ptp(np.delete(colours, digit)) <= 1


def test_strokes_are_white_on_the_colour_that_the_bias_label_names(biased_mnist):
    val = biased_mnist["val"]
    for image, colour in zip(val.x[:50], val.group["background"], strict=False):
        shades = set(map(tuple, image.reshape(-1, 3).tolist()))
        assert shades == {(255, 255, 255), list(COLOURS.values())[colour]}


def test_q_changes_train_alone(biased_mnist):
    other = BiasedMnistSettings(name="biased-mnist", q=0.5).load()
    assert other.scored_instances_hash() == biased_mnist.scored_instances_hash()
    assert np.trace(by_class_and_colour(other, "train")) <= 25_000


def test_fb_colours_the_digit_too_and_draws_the_two_colours_apart():
    data = FbBiasedMnistSettings(name="fb-biased-mnist", q=0.9).load()
    train = data["train"]
    agrees = [train.group[attribute] == train.y for attribute in ("background", "foreground")]
    assert np.mean([*agrees, agrees[0] & agrees[1]], axis=1) == pytest.approx(
        [0.9, 0.9, 0.81], abs=0.003
    )
    for digit, colours in ((0, {(255, 0, 0), (50, 255, 50)}), (9, {(128,) * 3, (255, 50, 50)})):
        image = train.x[(train.y == digit) & agrees[0] & agrees[1]][0]
        assert set(map(tuple, image.reshape(-1, 3).tolist())) == colours
    copies = data.recolour(train, 50)
    aligned = np.flatnonzero((agrees[0] & agrees[1])[:50])
    assert np.array_equal(copies[aligned, train.y[aligned]], train.x[aligned])
    assert [tuple(each) for each in copies[0, :, 0, 0].tolist()] == list(COLOURS.values())
