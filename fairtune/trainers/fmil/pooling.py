"""From instances' logits to the loss on their bags: for each member, its weighted mean."""

import torch
from torch import Tensor
from torch.nn import functional

from fairtune.trainers.fmil.batches import Batch
from fairtune.trainers.fmil.terms import Term

# Keeps the logarithm and its gradient finite when every score of a bag underflows.
_LEAST_CHANCE = 1e-30


def max_loss(logits: Tensor, batch: Batch) -> Term:
    """A bag scores as its highest instance (Eq. 5). Instances that tie share its gradient."""
    bag, label = batch.bag.expand_as(logits), batch.bag_label
    highest = _bag_maxima(logits, bag, len(label))
    is_highest = highest.gather(1, bag).eq_(logits)
    ties = _bag_sums(is_highest, bag, len(label))
    slope = batch.weigh_bags(highest.sigmoid().sub_(label).div_(ties.mul_(len(label))))
    losses = batch.weigh_bags(cross_entropy(highest, label))
    return Term(losses.mean(dim=1), is_highest.mul_(slope.gather(1, bag)))


def noisy_or_loss(logits: Tensor, batch: Batch) -> Term:
    """A bag is negative only if every instance is, each independently."""
    bag, label = batch.bag.expand_as(logits), batch.bag_label
    loss_if_negative = _bag_sums(functional.softplus(logits), bag, len(label))
    chance = loss_if_negative.neg().expm1_().neg_()
    loss_if_positive = chance.clamp_min(_LEAST_CHANCE).log_().neg_()
    losses = loss_if_negative.lerp_(loss_if_positive, label)
    slope = (1 - label / torch.threshold_(chance, _LEAST_CHANCE, torch.inf)).div_(len(label))
    losses, slope = batch.weigh_bags(losses), batch.weigh_bags(slope)
    return Term(losses.mean(dim=1), logits.sigmoid().mul_(slope.gather(1, bag)))


def attention_loss(logits: Tensor, attention: Tensor, batch: Batch) -> Tensor:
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
