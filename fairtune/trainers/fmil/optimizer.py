"""Adam with a learning rate for each member of a pack, which `torch.optim` can't express."""

from collections.abc import Iterable

import torch
from torch import Tensor

_MEAN_DECAY = 0.9
_SQUARE_DECAY = 0.999
_EPSILON = 1e-8


class StackedAdam:
    """Every parameter's last axis but one is the member."""

    def __init__(self, parameters: Iterable[Tensor], learning_rates: Tensor) -> None:
        self._state = [
            (each, torch.zeros_like(each), torch.zeros_like(each)) for each in parameters
        ]
        self._learning_rates = learning_rates.unsqueeze(1)
        self.steps = 0

    def minimise(self, losses: Tensor, lr_factor: float = 1.0) -> None:
        """One step. Members share no parameter, so the sum's gradient is each one's own."""
        gradients = torch.autograd.grad(losses.sum(), [each for each, _, _ in self._state])
        self.steps += 1
        square_correction = (1 - _SQUARE_DECAY**self.steps) ** 0.5
        corrections = square_correction / (1 - _MEAN_DECAY**self.steps)
        step_sizes = self._learning_rates * (lr_factor * corrections)
        with torch.no_grad():
            for (parameter, mean, square), gradient in zip(self._state, gradients, strict=True):
                mean.lerp_(gradient, 1 - _MEAN_DECAY)
                square.mul_(_SQUARE_DECAY).addcmul_(gradient, gradient, value=1 - _SQUARE_DECAY)
                spread = square.sqrt().add_(_EPSILON * square_correction)
                parameter.addcmul_(torch.div(mean, spread, out=spread), step_sizes, value=-1)
