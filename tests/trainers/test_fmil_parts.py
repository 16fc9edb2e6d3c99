"""FMIL's losses, penalties and optimizer, on cases small enough to work out."""

from math import log

import numpy as np
import pytest
import torch

from fairtune.trainers.fmil.batches import BagBatches, Batch
from fairtune.trainers.fmil.members import Members
from fairtune.trainers.fmil.methods import METHODS
from fairtune.trainers.fmil.optimizer import StackedAdam
from fairtune.trainers.fmil.penalties import decisions, gap, pseudo_labels
from fairtune.trainers.fmil.pooling import BAG_LOSSES
from fairtune.trainers.fmil.settings import FmilSettings

# A positive bag of four and a negative bag of two; the groups alternate.
SCORES = [0.9, 0.8, 0.6, 0.1, 0.7, 0.2]
BATCH = Batch(
    x=torch.empty(6, 0),
    label=torch.tensor([1, 1, 1, 0, 0, 0]),
    groups=[torch.eye(2)[[0, 1, 0, 1, 0, 1]]],
    bag=torch.tensor([0, 0, 0, 0, 1, 1]),
    bag_label=torch.tensor([1.0, 0.0]),
)
MEMBERS = Members([FmilSettings(**{"lambda": 0.75})], like=torch.zeros(1))


@pytest.fixture
def logits():
    return torch.tensor([SCORES]).logit().requires_grad_()


def test_max_pooling_scores_a_bag_by_its_highest_instance(logits):
    assert BAG_LOSSES["max"](logits, BATCH).item() == pytest.approx(-(log(0.9) + log(0.3)) / 2)


def test_noisy_or_scores_a_bag_by_the_chance_of_any_positive(logits):
    expected = -(log(1 - 0.1 * 0.2 * 0.4 * 0.9) + log(0.3 * 0.8)) / 2
    assert BAG_LOSSES["noisy_or"](logits, BATCH).item() == pytest.approx(expected)


@pytest.mark.parametrize("pooling", BAG_LOSSES)
@pytest.mark.parametrize("extreme", [-500.0, -60.0, 500.0])
def test_extreme_logits_keep_loss_and_gradient_finite(pooling, extreme):
    logits = torch.full((1, 6), extreme, requires_grad=True)
    loss = BAG_LOSSES[pooling](logits, BATCH)
    assert loss.isfinite().all()
    assert torch.autograd.grad(loss, logits)[0].isfinite().all()


def test_the_rd_penalty_is_the_hard_gap_and_pushes_the_groups_together(logits):
    penalty = gap(decisions(logits), BATCH)
    assert penalty.item() == pytest.approx(1 - 1 / 3)
    assert torch.autograd.grad(penalty, logits)[0].sign().tolist() == [[1, -1, 1, -1, 1, -1]]


def test_pseudo_labels_follow_equation_12(logits):
    negative, positive = pseudo_labels(logits, BATCH, MEMBERS.confidence)
    assert positive.int().tolist() == [[1, 1, 0, 0, 0, 0]]
    assert negative.int().tolist() == [[0, 0, 0, 1, 1, 1]]


def test_both_halves_of_the_eo_penalty_give_a_gradient(logits):
    halves = METHODS["fmil"].odds_gaps(logits, BATCH, MEMBERS)
    assert [half.item() for half in halves] == pytest.approx([1, 0.9 - 0.8], abs=1e-6)
    signs = [torch.autograd.grad(half, logits, retain_graph=True)[0].sign() for half in halves]
    assert [sign.tolist() for sign in signs] == [[[0, 0, 0, -1, 1, -1]], [[1, -1, 0, 0, 0, 0]]]


def test_freg_uses_the_true_labels(logits):
    expected = -sum(map(log, [0.9, 0.8, 0.6, 0.9, 0.3, 0.8])) / 6
    assert METHODS["freg"].loss(logits, BATCH, MEMBERS).item() == pytest.approx(expected)
    assert [half.item() for half in METHODS["freg"].odds_gaps(logits, BATCH, MEMBERS)] == [1, 0]


@pytest.mark.parametrize("among", [[1, 0, 1, 0, 0, 0], [0] * 6])
def test_a_cell_that_the_batch_leaves_empty_is_skipped(logits, among):
    penalty = gap(logits.sigmoid(), BATCH, torch.tensor(among).bool())
    assert penalty.item() == 0
    assert not torch.autograd.grad(penalty, logits)[0].any()


def test_batches_hold_every_bag_whole_and_once(adult):
    split = adult["train"]
    batches = list(BagBatches(split, adult.vocabulary, 100, seed=0, device="cpu"))
    sizes = np.concatenate([torch.bincount(batch.bag).numpy() for batch in batches])
    assert sorted(sizes) == sorted(np.bincount(split.bag))
    for batch in batches:
        assert np.array_equal(np.bincount(batch.bag, batch.label) > 0, batch.bag_label > 0)


def test_stacked_adam_takes_pytorchs_steps():
    rates = [0.1, 0.003]
    stacked = torch.ones(2, 3, dtype=torch.float64, requires_grad=True)
    target = torch.tensor([3.0, -2.0, 0.5])
    optimizer = StackedAdam([stacked], torch.tensor(rates, dtype=torch.float64))
    for _ in range(20):
        optimizer.minimise((stacked - target).pow(4).sum(dim=1))
    for member, rate in enumerate(rates):
        single = torch.ones(3, dtype=torch.float64, requires_grad=True)
        adam = torch.optim.Adam([single], rate)
        for _ in range(20):
            adam.zero_grad()
            (single - target).pow(4).sum().backward()
            adam.step()
        torch.testing.assert_close(stacked[member], single, rtol=0, atol=1e-12)
