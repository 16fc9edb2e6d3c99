"""The terms of FMIL's loss, each with its gradient: bags' labels, and the fairness penalties."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fairtune.trainers.fmil.batches import BagBatch

# Keeps the logarithm and its gradient finite when every score of a bag underflows.
_LEAST_CHANCE = 1e-30
# Spares dividing an empty group's 0 by 0. With weights, a group's size may be under 1.
_LEAST_SIZE = 1e-20


class Term(NamedTuple):
    value: Tensor
    """One a member."""
    gradient: Tensor
    """With respect to the logits, by (member, row)."""
    attention_gradient: Tensor | None = None


def differentiated(function: Callable[..., Tensor], logits: Tensor, *attention: Tensor) -> Term:
    """`function(logits, *attention)`, which gives one value a member, through autograd."""
    leaves = [each.detach().requires_grad_() for each in (logits, *attention)]
    value = function(*leaves)
    # Members share nothing, so the sum's gradient is each one's own.
    return Term(value.detach(), *torch.autograd.grad(value.sum(), leaves))


def max_loss(logits: Tensor, batch: BagBatch) -> Term:
    """A bag scores as its highest instance (Eq. 5). Instances that tie share its gradient."""
    bag, label = batch.bag.expand_as(logits), batch.bag_label
    highest = _bag_maxima(logits, bag, len(label))
    is_highest = highest.gather(1, bag).eq_(logits)
    ties = _bag_sums(is_highest, bag, len(label))
    slope = batch.weigh_bags(highest.sigmoid().sub_(label).div_(ties.mul_(len(label))))
    losses = batch.weigh_bags(cross_entropy(highest, label))
    return Term(losses.mean(dim=1), is_highest.mul_(slope.gather(1, bag)))


def noisy_or_loss(logits: Tensor, batch: BagBatch) -> Term:
    """A bag is negative only if every instance is, each independently."""
    bag, label = batch.bag.expand_as(logits), batch.bag_label
    loss_if_negative = _bag_sums(functional.softplus(logits), bag, len(label))
    chance = loss_if_negative.neg().expm1_().neg_()
    loss_if_positive = chance.clamp_min(_LEAST_CHANCE).log_().neg_()
    losses = loss_if_negative.lerp_(loss_if_positive, label)
    slope = (1 - label / torch.threshold_(chance, _LEAST_CHANCE, torch.inf)).div_(len(label))
    losses, slope = batch.weigh_bags(losses), batch.weigh_bags(slope)
    return Term(losses.mean(dim=1), logits.sigmoid().mul_(slope.gather(1, bag)))


def attention_loss(logits: Tensor, attention: Tensor, batch: BagBatch) -> Tensor:
    """Eq. 6 and 7. The output layer is linear, so pooling logits equals pooling features."""
    bag, bags = batch.bag.expand_as(logits), len(batch.bag_label)
    weights = (attention - _bag_maxima(attention.detach(), bag, bags).gather(1, bag)).exp()
    pooled = _bag_sums(weights * logits, bag, bags) / _bag_sums(weights, bag, bags)
    return batch.weigh_bags(cross_entropy(pooled, batch.bag_label)).mean(dim=1)


def cross_entropy(logits: Tensor, label: Tensor) -> Tensor:
    """For labels of exactly 0 or 1."""
    return functional.softplus(torch.addcmul(logits, logits, label, value=-2))


def _bag_maxima(values: Tensor, bag: Tensor, bags: int) -> Tensor:
    return values.new_full((values.size(0), bags), -torch.inf).scatter_reduce_(
        1, bag, values, "amax"
    )


def _bag_sums(values: Tensor, bag: Tensor, bags: int) -> Tensor:
    return values.new_zeros(values.size(0), bags).scatter_add_(1, bag, values)


BAG_LOSSES = {"max": max_loss, "noisy_or": noisy_or_loss}


def decision_gap(margins: Tensor, batch: BagBatch, among: Tensor | None = None) -> Term:
    """The gap in hard 0/1 decisions, with a sigmoid's gradient.

    A plain sigmoid gets gamed: the model evens out mean scores and leaves the decisions unequal.
    """
    return _through_sigmoid(_gap(margins.clone().ge_(0), batch, among), margins.sigmoid())


def score_gap(margins: Tensor, batch: BagBatch, among: Tensor | None = None) -> Term:
    scores = margins.sigmoid()
    return _through_sigmoid(_gap(scores, batch, among), scores)


def _through_sigmoid(gap: Term, scores: Tensor) -> Term:
    return Term(gap.value, gap.gradient.mul_(scores.addcmul_(scores, scores, value=-1)))


def _gap(values: Tensor, batch: BagBatch, among: Tensor | None) -> Term:
    """The highest group's mean minus the lowest's, for the worst attribute.

    A group with no row `among` those counted is skipped; fewer than two groups give 0.
    """
    if among is None:
        gaps = [_spread(values @ each, each.sum(dim=0), each) for each in batch.groups]
    else:
        counted = among.to(values)
        gaps = [_spread((values * counted) @ each, counted @ each, each) for each in batch.groups]
    gap = gaps[0]
    if len(gaps) > 1:
        worst, shares = _highest(torch.stack([each.value for each in gaps], dim=1))
        gradients = torch.stack([each.gradient for each in gaps], dim=1)
        gap = Term(worst.squeeze(1), (shares.unsqueeze(2) * gradients).sum(dim=1))
    return gap if among is None else Term(gap.value, gap.gradient.mul_(counted))


def _spread(sums: Tensor, sizes: Tensor, one_hot: Tensor) -> Term:
    means = sums / sizes
    # An empty group's mean is NaN. Means lie in [0, 1], so its filler never wins over a real one.
    extremes, shares = _highest(torch.stack([means, -means]).nan_to_num_(-2))
    pull = torch.sub(*shares.unbind()).div_(sizes.clamp_min(_LEAST_SIZE))
    return Term(extremes.sum(dim=(0, 2)).clamp_min_(0), pull @ one_hot.T)


def _highest(values: Tensor) -> tuple[Tensor, Tensor]:
    """Along the last axis, and its gradient, which ties share. Overwrites `values`."""
    highest = values.amax(dim=-1, keepdim=True)
    is_highest = values.eq_(highest)
    return highest, is_highest.div_(is_highest.sum(dim=-1, keepdim=True))


def pseudo_labels(logits: Tensor, batch: BagBatch, confidence: Tensor) -> tuple[Tensor, Tensor]:
    """The rows taken as negative, and as positive (Eq. 12). Unsure rows are in neither."""
    score = logits.sigmoid()
    in_positive_bag = batch.bag_label[batch.bag] > 0
    positive = in_positive_bag & (score >= confidence)
    negative = ~in_positive_bag | ((score <= 1 - confidence) & ~positive)
    return negative, positive
