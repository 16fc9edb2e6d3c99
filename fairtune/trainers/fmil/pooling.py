"""From instances' logits to the loss on their bags. Each returns one mean loss a member."""

import torch
from torch import Tensor
from torch.nn import functional

from fairtune.trainers.fmil.batches import Batch


def max_loss(logits: Tensor, batch: Batch) -> Tensor:
    """A bag scores as its highest instance (Eq. 5)."""
    lowest = logits.new_full((len(logits), len(batch.bag_label)), -torch.inf)
    highest = lowest.scatter_reduce(1, batch.bag.expand_as(logits), logits, "amax")
    return cross_entropy(highest, batch.bag_label)


def noisy_or_loss(logits: Tensor, batch: Batch) -> Tensor:
    """A bag is negative only if every instance is, each independently."""
    zeros = logits.new_zeros(len(logits), len(batch.bag_label))
    loss_if_negative = zeros.index_add(1, batch.bag, functional.softplus(logits))
    # The floor keeps the logarithm and its gradient finite when every score underflows.
    loss_if_positive = -torch.log(-torch.expm1(-loss_if_negative.clamp_min(1e-30)))
    return torch.where(batch.bag_label > 0, loss_if_positive, loss_if_negative).mean(dim=1)


def cross_entropy(logits: Tensor, label: Tensor) -> Tensor:
    target = label.to(logits).expand_as(logits)
    return functional.binary_cross_entropy_with_logits(logits, target, reduction="none").mean(dim=1)


BAG_LOSSES = {"max": max_loss, "noisy_or": noisy_or_loss}
