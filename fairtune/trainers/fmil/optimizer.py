"""Adam with a learning rate for each member of a pack, which `torch.optim` can't express."""

from collections.abc import Iterable, Mapping
from typing import Any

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

    def keep(self, members: list[int], parameters: Iterable[Tensor]) -> None:
        """Carry on with these members alone, whose parameters are now those given."""
        self._learning_rates = self._learning_rates[members]
        self._state = [
            (parameter, mean[..., members, :].contiguous(), square[..., members, :].contiguous())
            for parameter, (_, mean, square) in zip(parameters, self._state, strict=True)
        ]

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "moments": [each[1:] for each in self._state]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.steps = state["steps"]
        for (_, mean, square), saved in zip(self._state, state["moments"], strict=True):
            mean.copy_(saved[0])
            square.copy_(saved[1])
