"""DFR's last layer: the mean of L1 logistic regressions on balanced subsets of the rows."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_SUBSETS = 10
_STEPS = 300


@torch.no_grad()
def refit(head: nn.Linear, features: Tensor, labels: Tensor, cells: Tensor, c: float) -> None:
    """Set the head's weights. `c` is the inverse strength of the penalty, as in scikit-learn."""
    mean, deviation = features.mean(dim=0), features.std(dim=0, correction=0)
    # A feature that never varies here gets no weight.
    scale = torch.where(deviation > 1e-6, 1 / deviation, 0)
    rows = torch.stack([_balanced_subset(cells.cpu()) for _ in range(_SUBSETS)]).to(labels.device)
    wanted = functional.one_hot(labels, head.out_features).to(features.dtype)
    fitted = l1_logistic(((features - mean) * scale)[rows], wanted[rows], c).mean(dim=0)
    head.weight.copy_(fitted[:-1].T * scale)
    head.bias.copy_(fitted[-1] - head.weight @ mean)


def l1_logistic(features: Tensor, wanted: Tensor, c: float) -> Tensor:
    """Fit each subset by FISTA. Gives (subset, feature, class), with the intercepts last.

    For several classes scikit-learn has only SAGA, which fits one subset at a time on the CPU.
    """
    inputs = functional.pad(features, (0, 1), value=1.0)
    rate = 2 / torch.linalg.matrix_norm(inputs, ord=2, keepdim=True).square()
    shrinkage = functional.pad(rate.expand(-1, features.shape[2], 1) / c, (0, 0, 0, 1))
    weights = ahead = inputs.new_zeros(len(inputs), inputs.shape[2], wanted.shape[2])
    for step in range(_STEPS):
        moved = ahead - rate * (inputs.mT @ ((inputs @ ahead).softmax(dim=2) - wanted))
        weights, before = moved - moved.clamp(-shrinkage, shrinkage), weights
        ahead = weights + step / (step + 3) * (weights - before)
    return weights


def _balanced_subset(cells: Tensor) -> Tensor:
    """As many rows of every occupied cell as the smallest has."""
    order = torch.randperm(len(cells))
    order = order[cells[order].argsort(stable=True)]
    sizes = cells.unique(return_counts=True)[1]
    return order[(sizes.cumsum(0) - sizes)[:, None] + torch.arange(int(sizes.min()))].flatten()
