"""A loss or a penalty, with its gradient.

A step's tensors are so small that autograd's bookkeeping costs more than their arithmetic, so the
usual terms work their gradients out themselves. Any other can use `differentiated`.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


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
