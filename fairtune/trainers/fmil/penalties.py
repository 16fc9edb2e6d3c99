"""Differentiable fairness gaps over a batch. Tensors are (member, row); gaps are one a member."""

import torch
from torch import Tensor

from fairtune.trainers.fmil.batches import Batch


def decisions(margins: Tensor) -> Tensor:
    """Hard 0/1 decisions with a sigmoid's gradient.

    A plain sigmoid gets gamed: the model evens out mean scores and leaves the decisions unequal.
    """
    soft = margins.sigmoid()
    return (margins >= 0).to(soft) + (soft - soft.detach())


def gap(values: Tensor, batch: Batch, among: Tensor | None = None) -> Tensor:
    """The highest group's mean minus the lowest's, for the worst attribute.

    A group with no row `among` those counted is skipped; fewer than two groups give 0.
    """
    counted = torch.ones_like(values) if among is None else among.to(values).expand_as(values)
    gaps = []
    for one_hot in batch.groups:
        sizes = counted @ one_hot
        means = (values * counted) @ one_hot / sizes.clamp_min(1)
        # Values lie in [0, 1], so these fillers never win over a group that is present.
        highest = means.masked_fill(sizes == 0, -1).amax(dim=1)
        lowest = means.masked_fill(sizes == 0, 2).amin(dim=1)
        gaps.append((highest - lowest).clamp_min(0))
    return torch.stack(gaps).amax(dim=0)


def pseudo_labels(logits: Tensor, batch: Batch, confidence: Tensor) -> tuple[Tensor, Tensor]:
    """The rows taken as negative, and as positive (Eq. 12). Unsure rows are in neither."""
    score = logits.detach().sigmoid()
    in_positive_bag = batch.bag_label[batch.bag] > 0
    positive = in_positive_bag & (score >= confidence)
    negative = ~in_positive_bag | ((score <= 1 - confidence) & ~positive)
    return negative, positive
