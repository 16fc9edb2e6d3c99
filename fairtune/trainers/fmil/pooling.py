"""From instances' logits to the loss on their bags. Each returns one mean loss a member."""

import torch
from torch import Tensor
from torch.nn import functional

from fairtune.trainers.fmil.batches import Batch


def max_loss(logits: Tensor, batch: Batch) -> Tensor:
    """A bag scores as its highest instance (Eq. 5)."""
    return cross_entropy(_bag_maxima(logits, batch), batch.bag_label).mean(dim=1)


def noisy_or_loss(logits: Tensor, batch: Batch) -> Tensor:
    """A bag is negative only if every instance is, each independently."""
    loss_if_negative = _bag_sums(functional.softplus(logits), batch)
    # The floor keeps the logarithm and its gradient finite when every score underflows.
    loss_if_positive = -torch.log(-torch.expm1(-loss_if_negative.clamp_min(1e-30)))
    return torch.where(batch.bag_label > 0, loss_if_positive, loss_if_negative).mean(dim=1)


def attention_loss(logits: Tensor, attention: Tensor, batch: Batch) -> Tensor:
    """Eq. 6 and 7. The output layer is linear, so pooling logits equals pooling features."""
    weights = (attention - _bag_maxima(attention.detach(), batch)[:, batch.bag]).exp()
    pooled = _bag_sums(weights * logits, batch) / _bag_sums(weights, batch)
    return cross_entropy(pooled, batch.bag_label).mean(dim=1)


def cross_entropy(logits: Tensor, label: Tensor) -> Tensor:
    target = label.to(logits).expand_as(logits)
    return functional.binary_cross_entropy_with_logits(logits, target, reduction="none")


def _bag_maxima(values: Tensor, batch: Batch) -> Tensor:
    lowest = values.new_full((len(values), len(batch.bag_label)), -torch.inf)
    return lowest.scatter_reduce(1, batch.bag.expand_as(values), values, "amax")


def _bag_sums(values: Tensor, batch: Batch) -> Tensor:
    zeros = values.new_zeros(len(values), len(batch.bag_label))
    return zeros.scatter_add(1, batch.bag.expand_as(values), values)


BAG_LOSSES = {"max": max_loss, "noisy_or": noisy_or_loss}
