"""A pack's settings as columns, one row a member."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter

import torch
from torch import Tensor

from fairtune.trainers.fmil.losses import Term
from fairtune.trainers.fmil.settings import FmilSettings


class Variants:
    """Stretches of neighbouring members that agree in a categorical setting."""

    def __init__(self, settings: Sequence[FmilSettings], name: str, like: Tensor) -> None:
        stretches = [(value, list(own)) for value, own in groupby(settings, attrgetter(name))]
        self._stretches = [(value, Members(own, like)) for value, own in stretches]
        self._sizes = [len(own) for _, own in stretches]

    def apply(self, compute: Callable[[str, Tensor, "Members"], Term], logits: Tensor) -> Term:
        """Calls `compute` with each stretch's value, logits and members."""
        if len(self._stretches) == 1:
            [(value, members)] = self._stretches
            return compute(value, logits, members)
        parts = zip(self._stretches, logits.split_with_sizes(self._sizes), strict=True)
        terms = [compute(value, own, members) for (value, members), own in parts]
        return Term(
            torch.cat([each.value for each in terms]), torch.cat([each.gradient for each in terms])
        )


class Members:
    def __init__(self, settings: Sequence[FmilSettings], like: Tensor) -> None:
        def column(name: str) -> Tensor:
            return like.new_tensor([[getattr(each, name)] for each in settings])

        self._settings = settings
        self.alpha = column("alpha")
        self.lr = column("lr")
        self.warmup_epochs = column("warmup_epochs")
        self.confidence = column("confidence")
        self.threshold_logit = column("threshold").logit()

    @cached_property
    def pooling(self) -> Variants:
        return Variants(self._settings, "pooling", self.alpha)

    @cached_property
    def constraint(self) -> Variants:
        return Variants(self._settings, "constraint", self.alpha)

    def alpha_in(self, epoch: int) -> Tensor:
        """Warm-up trains without the penalty. Epochs count from 1."""
        return torch.where(epoch <= self.warmup_epochs, 1.0, self.alpha)


def alike_together(settings: Sequence[FmilSettings]) -> list[int]:
    """Places in the order that makes the fewest `Variants`' stretches."""
    kinds = [(each.constraint, each.pooling) for each in settings]
    return sorted(range(len(settings)), key=kinds.__getitem__)
