"""Differentiable fairness gaps over a batch. Tensors are (member, row); gaps are one a member."""

import torch
from torch import Tensor

from fairtune.trainers.fmil.batches import Batch
from fairtune.trainers.fmil.terms import Term

# Spares dividing an empty group's 0 by 0. With weights, a group's size may be under 1.
_LEAST_SIZE = 1e-20


def decision_gap(margins: Tensor, batch: Batch, among: Tensor | None = None) -> Term:
    """The gap in hard 0/1 decisions, with a sigmoid's gradient.

    A plain sigmoid gets gamed: the model evens out mean scores and leaves the decisions unequal.
    """
    return _through_sigmoid(_gap(margins.clone().ge_(0), batch, among), margins.sigmoid())


def score_gap(margins: Tensor, batch: Batch, among: Tensor | None = None) -> Term:
    scores = margins.sigmoid()
    return _through_sigmoid(_gap(scores, batch, among), scores)


def _through_sigmoid(gap: Term, scores: Tensor) -> Term:
    return Term(gap.value, gap.gradient.mul_(scores.addcmul_(scores, scores, value=-1)))


def _gap(values: Tensor, batch: Batch, among: Tensor | None) -> Term:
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


def pseudo_labels(logits: Tensor, batch: Batch, confidence: Tensor) -> tuple[Tensor, Tensor]:
    """The rows taken as negative, and as positive (Eq. 12). Unsure rows are in neither."""
    score = logits.sigmoid()
    in_positive_bag = batch.bag_label[batch.bag] > 0
    positive = in_positive_bag & (score >= confidence)
    negative = ~in_positive_bag | ((score <= 1 - confidence) & ~positive)
    return negative, positive
