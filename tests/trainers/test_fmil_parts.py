"""FMIL's losses, penalties and optimizer, on cases small enough to work out."""

from dataclasses import replace
from math import exp, log, tanh

import numpy as np
import pytest
import torch

from fairtune.data.dataset import Split
from fairtune.trainers.fmil.batches import BagBatch, BagBatches
from fairtune.trainers.fmil.features import SparseFeatures
from fairtune.trainers.fmil.losses import BAG_LOSSES, decision_gap, pseudo_labels, score_gap
from fairtune.trainers.fmil.members import Members
from fairtune.trainers.fmil.methods import METHODS
from fairtune.trainers.fmil.network import Outputs, StackedAdam, StackedNetworks, initial_parameters
from fairtune.trainers.fmil.settings import FmilSettings

# A positive bag of four and a negative bag of two; the groups alternate.
SCORES = [0.9, 0.8, 0.6, 0.1, 0.7, 0.2]
BATCH = BagBatch(
    inputs=None,
    label=torch.tensor([1, 1, 1, 0, 0, 0]),
    groups=[torch.eye(2)[[0, 1, 0, 1, 0, 1]]],
    bag=torch.tensor([0, 0, 0, 0, 1, 1]),
    bag_label=torch.tensor([1.0, 0.0]),
)
MEMBERS = Members([FmilSettings(**{"lambda": 0.75})], like=torch.zeros(1))


@pytest.fixture
def logits():
    return torch.tensor([SCORES]).logit()


def loss(method, logits, batch=BATCH, attention=None, **settings):
    members = Members([FmilSettings(**settings)], like=logits)
    return METHODS[method].loss(Outputs(logits, attention), batch, members).value.item()


def with_assigned_labels(method, seed=0):
    labels = METHODS[method].assign_labels(BATCH.bag.numpy(), np.array([1, 0]), seed)
    return replace(BATCH, label=torch.tensor(labels))


def test_max_pooling_scores_a_bag_by_its_highest_instance(logits):
    assert loss("fmil", logits, pooling="max") == pytest.approx(-(log(0.9) + log(0.3)) / 2)


def test_fattmil_scores_a_bag_by_its_attention_weighted_mean(logits):
    # Weights of 1/2, 1/4, 1/8, 1/8 and of 1/2, 1/2; adding 900 changes none, and can't overflow.
    attention = torch.tensor([[4.0, 2, 1, 1, 3, 3]], dtype=torch.float64).log() + 900
    odds = [9 ** (1 / 2) * 4 ** (1 / 4) * (1.5 / 9) ** (1 / 8), (7 / 3 / 4) ** (1 / 2)]
    expected = -(log(odds[0] / (1 + odds[0])) + log(1 / (1 + odds[1]))) / 2
    assert loss("fattmil", logits, attention=attention) == pytest.approx(expected)


def inputs_of(numbers, codes, categories):
    split = Split(numbers, y=None, group={}, codes=codes)
    [inputs] = SparseFeatures(split, categories, "cpu").in_slices(len(numbers))
    return inputs


def test_the_attention_network_follows_equations_6_and_7():
    parameters = initial_parameters(1, numbers=1, categories=1, hidden=1, attention=1, seed=0)
    parameters["first_layer"][:, 0, 0] = torch.tensor([1, 0, 0])
    given = {"output_weight": 2, "output_bias": -3, "attention_v": 0.5, "attention_w": 3}
    for name, value in given.items():
        parameters[name].fill_(value)
    heard = []
    StackedNetworks(parameters).gradients(
        inputs_of(np.float32([[1], [2]]), np.empty((2, 0), np.int32), categories=1),
        lambda outputs: heard.append(outputs) or outputs,
    )
    [outputs] = heard
    first, second = exp(3 * tanh(0.5)), exp(3 * tanh(1.0))
    pooled = (first * 1 + second * 2) / (first + second)
    bag = replace(BATCH, bag=torch.tensor([0, 0]), bag_label=torch.tensor([1.0]))
    found = loss("fattmil", outputs.logits, bag, outputs.attention)
    assert found == pytest.approx(log(1 + exp(-(2 * pooled - 3))))


@pytest.mark.parametrize(
    ("numbers", "columns", "values"),
    [(3, 0, 1), (0, 3, 9), (0, 0, 1), (2, 2, 1), (2, 3, 9), (30, 1, 2)],
)
def test_features_multiply_as_their_numbers_one_hot_codes_and_a_one(numbers, columns, values):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, numbers))
    codes = rng.integers(values, size=(40, columns)) + values * np.arange(columns)
    # All columns share the last code, for categories that train lacks. It may be the commonest.
    unlisted = values * columns
    codes[rng.random(codes.shape) < 0.3] = unlisted
    one_hot = np.eye(unlisted + 1)[codes].sum(axis=1)
    expected = torch.tensor(np.hstack([x, one_hot, np.ones((40, 1))]))
    differences, basis = inputs_of(x, codes, unlisted + 1)
    by_feature, by_row = (torch.eye(size, dtype=torch.float64) for size in expected.shape[::-1])
    torch.testing.assert_close(differences.plain @ (basis.plain @ by_feature), expected)
    torch.testing.assert_close(basis.transposed @ (differences.transposed @ by_row), expected.T)


def test_faab_gives_every_row_its_bags_label(logits):
    batch = with_assigned_labels("faab")
    expected = -sum(map(log, [0.9, 0.8, 0.6, 0.1, 0.3, 0.8])) / 6
    assert loss("faab", logits, batch) == pytest.approx(expected)
    assert [half.value.item() for half in METHODS["faab"].odds_gaps(logits, batch, MEMBERS)] == [
        1,
        0.5,
    ]


def test_faar_makes_one_random_row_of_a_positive_bag_positive(logits):
    all_negative = 0.1 * 0.2 * 0.4 * 0.9 * 0.3 * 0.8
    drawn = set()
    for seed in range(30):
        batch = with_assigned_labels("faar", seed)
        [row] = batch.label.nonzero().flatten().tolist()
        expected = -log(all_negative * SCORES[row] / (1 - SCORES[row])) / 6
        assert loss("faar", logits, batch) == pytest.approx(expected, rel=1e-5)
        drawn.add(row)
    assert drawn == {0, 1, 2, 3}


def test_freg_skips_rows_without_a_label(logits):
    batch = replace(BATCH, label=torch.tensor([1, -1, -1, -1, 0, -1]))
    assert loss("freg", logits, batch) == pytest.approx(-(log(0.9) + log(0.3)) / 2)


def test_a_gap_spans_all_groups_and_is_the_worst_attributes(logits):
    pairs = torch.eye(3)[[0, 0, 1, 1, 2, 2]]
    both = replace(BATCH, groups=[*BATCH.groups, pairs])
    assert score_gap(logits, BATCH).value.item() == pytest.approx((2.2 - 1.1) / 3)
    assert score_gap(logits, both).value.item() == pytest.approx(0.85 - 0.35)


def test_noisy_or_scores_a_bag_by_the_chance_of_any_positive(logits):
    expected = -(log(1 - 0.1 * 0.2 * 0.4 * 0.9) + log(0.3 * 0.8)) / 2
    assert loss("fmil", logits, pooling="noisy_or") == pytest.approx(expected)


@pytest.mark.parametrize("pooling", BAG_LOSSES)
@pytest.mark.parametrize("extreme", [-500.0, -60.0, 500.0])
def test_extreme_logits_keep_loss_and_gradient_finite(pooling, extreme):
    logits = torch.full((1, 6), extreme)
    found = BAG_LOSSES[pooling](logits, BATCH)
    assert found.value.isfinite().all()
    assert found.gradient.isfinite().all()


def test_the_rd_penalty_is_the_hard_gap_and_pushes_the_groups_together(logits):
    penalty = decision_gap(logits, BATCH)
    assert penalty.value.item() == pytest.approx(1 - 1 / 3)
    assert penalty.gradient.sign().tolist() == [[1, -1, 1, -1, 1, -1]]


def test_pseudo_labels_follow_equation_12(logits):
    negative, positive = pseudo_labels(logits, BATCH, MEMBERS.confidence)
    assert positive.int().tolist() == [[1, 1, 0, 0, 0, 0]]
    assert negative.int().tolist() == [[0, 0, 0, 1, 1, 1]]


def test_both_halves_of_the_eo_penalty_give_a_gradient(logits):
    halves = METHODS["fmil"].odds_gaps(logits, BATCH, MEMBERS)
    assert [half.value.item() for half in halves] == pytest.approx([1, 0.9 - 0.8], abs=1e-6)
    signs = [half.gradient.sign() for half in halves]
    assert [sign.tolist() for sign in signs] == [[[0, 0, 0, -1, 1, -1]], [[1, -1, 0, 0, 0, 0]]]


def test_freg_uses_the_true_labels(logits):
    expected = -sum(map(log, [0.9, 0.8, 0.6, 0.9, 0.3, 0.8])) / 6
    assert loss("freg", logits) == pytest.approx(expected)
    assert [half.value.item() for half in METHODS["freg"].odds_gaps(logits, BATCH, MEMBERS)] == [
        1,
        0,
    ]


@pytest.mark.parametrize("among", [[1, 0, 1, 0, 0, 0], [0] * 6])
def test_a_cell_that_the_batch_leaves_empty_is_skipped(logits, among):
    penalty = score_gap(logits, BATCH, torch.tensor(among).bool())
    assert penalty.value.item() == 0
    assert not penalty.gradient.any()


def test_batches_hold_every_bag_whole_and_once(adult):
    split = adult["train"]
    batches = list(BagBatches(adult, 100, seed=0, device="cpu"))
    sizes = np.concatenate([torch.bincount(batch.bag).numpy() for batch in batches])
    assert sorted(sizes) == sorted(np.bincount(split.bag))
    for batch in batches:
        assert np.array_equal(np.bincount(batch.bag, batch.label) > 0, batch.bag_label > 0)


def test_stacked_adam_takes_pytorchs_steps():
    rates = [0.1, 0.003]
    stacked = torch.ones(2, 3, dtype=torch.float64)
    target = torch.tensor([3.0, -2.0, 0.5])
    optimizer = StackedAdam({"x": stacked})
    column = torch.tensor(rates, dtype=torch.float64).unsqueeze(1)
    for _ in range(20):
        optimizer.step({"x": 4 * (stacked - target) ** 3}, column, lr_factor=1)
    for member, rate in enumerate(rates):
        single = torch.ones(3, dtype=torch.float64, requires_grad=True)
        adam = torch.optim.Adam([single], rate)
        for _ in range(20):
            adam.zero_grad()
            (single - target).pow(4).sum().backward()
            adam.step()
        torch.testing.assert_close(stacked[member], single, rtol=0, atol=1e-12)
