"""Adam with a learning rate for each member of a pack, which `torch.optim` can't express."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from fairtune.trainers.fmil.network import Parameters


class StackedAdam:
    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._means, self._squares, self._moves = (
            {name: torch.zeros_like(each) for name, each in parameters.items()} for _ in range(3)
        )
        self.steps = 0

    def step(self, gradients: Parameters, learning_rates: Tensor, lr_factor: float) -> None:
        """`learning_rates` is a column, with one for each member."""
        self.steps += 1
        # The kernel behind `AdamW(fused=True)` makes one pass, but has one learning rate. With
        # that and the decay at 1, it replaces what it is given by Adam's move.
        torch._fused_adamw_(
            list(self._moves.values()),
            [gradients[name] for name in self._moves],
            list(self._means.values()),
            list(self._squares.values()),
            [],
            [learning_rates.new_full((), self.steps, dtype=torch.float32)] * len(self._moves),
            lr=1.0,
            weight_decay=1.0,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
        for name, parameter in self._parameters.items():
            parameter.addcmul_(self._moves[name], learning_rates, value=lr_factor)

    def keep(self, members: list[int]) -> None:
        """Drops all others, from the parameters too."""
        for stacked in (self._parameters, self._means, self._squares, self._moves):
            stacked.update(
                {name: each[..., members, :].contiguous() for name, each in stacked.items()}
            )

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "tensors": [self._parameters, self._means, self._squares]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.steps = state["steps"]
        own = self._parameters, self._means, self._squares
        for stacked, saved in zip(own, state["tensors"], strict=True):
            for name, each in stacked.items():
                each.copy_(saved[name])
