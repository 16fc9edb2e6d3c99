"""A pack's settings as vectors, one entry a member."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

from fairtune.trainers.fmil.settings import FmilSettings


class Variants:
    """Which members use each value of a categorical setting."""

    def __init__(self, values: Iterable[str], device: torch.device) -> None:
        given = list(values)
        self._uses = {
            value: torch.tensor([each == value for each in given], device=device)
            for value in dict.fromkeys(given)
        }

    def select(self, compute: Callable[[str], Tensor]) -> Tensor:
        """Each member's entry from the result for its own value."""
        first, *others = self._uses
        result = compute(first)
        for value in others:
            result = torch.where(self._uses[value], compute(value), result)
        return result


class Members:
    def __init__(self, settings: Sequence[FmilSettings], like: Tensor) -> None:
        self.alpha = like.new_tensor([each.alpha for each in settings])
        self.lr = like.new_tensor([each.lr for each in settings])
        self.warmup_epochs = like.new_tensor([each.warmup_epochs for each in settings])
        self.confidence = like.new_tensor([[each.confidence] for each in settings])
        self.threshold_logit = like.new_tensor([[each.threshold] for each in settings]).logit()
        self.pooling = Variants((each.pooling for each in settings), like.device)
        self.constraint = Variants((each.constraint for each in settings), like.device)

    def alpha_in(self, epoch: int) -> Tensor:
        """Warm-up trains without the penalty. Epochs count from 1."""
        return torch.where(epoch <= self.warmup_epochs, 1.0, self.alpha)
