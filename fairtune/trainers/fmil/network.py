"""Many one-hidden-layer networks, stacked so that one pass over a batch serves them all."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fairtune.trainers.fmil.batches import Inputs
from fairtune.trainers.protocol import Weights

# Scoring in slices keeps the hidden layer of a whole pack in the processor's cache.
_ROWS_AT_ONCE = 512


class Outputs(NamedTuple):
    """Each by (member, row)."""

    logits: Tensor
    attention: Tensor | None = None
    """The exponent in Eq. 7."""


class StackedNetworks(nn.Module):
    """Every parameter's last axis but one is the member. All start from the seed's weights."""

    def __init__(
        self, members: int, numbers: int, categories: int, hidden: int, attention: int, seed: int
    ) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)

        def stacked(fan_in: int, *shape: int) -> nn.Parameter:
            initial = torch.empty(shape).uniform_(-1, 1, generator=generator) / fan_in**0.5
            return nn.Parameter(initial.unsqueeze(-2).repeat_interleave(members, dim=-2))

        features = numbers + categories
        self.number_weight = stacked(features, numbers, hidden)
        self.category_weight = stacked(features, categories, hidden)
        # The last category stands for those that train lacks, so it starts without an effect.
        self.category_weight.data[-1] = 0
        self.hidden_bias = stacked(features, hidden)
        self.output_weight = stacked(hidden, hidden)
        self.output_bias = stacked(hidden, 1)
        self.attention_v = stacked(hidden, attention, hidden) if attention else None
        self.attention_w = stacked(attention, attention) if attention else None

    def forward(self, inputs: Inputs) -> Outputs:
        hidden = self._hidden(inputs)
        if self.attention_v is None or self.attention_w is None:
            return Outputs(self._logits(hidden))
        both = torch.cat([self.output_weight.unsqueeze(0), self.attention_v])
        logits, keys = _Project.apply(hidden, both).split([1, len(self.attention_v)], dim=1)
        attention = torch.bmm(self.attention_w.unsqueeze(1), keys.tanh())
        return Outputs(logits.squeeze(1) + self.output_bias, attention.squeeze(1))

    @torch.no_grad()
    def score(self, inputs: Inputs) -> Tensor:
        """Logits by (member, row). Under attention, that is each row as a bag of one."""
        starts = range(0, len(inputs), _ROWS_AT_ONCE)
        slices = (inputs[start : start + _ROWS_AT_ONCE] for start in starts)
        return torch.cat([self._logits(self._hidden(rows)) for rows in slices], dim=1)

    def keep(self, members: list[int]) -> None:
        for name, each in list(self.named_parameters()):
            setattr(self, name, nn.Parameter(each.detach()[..., members, :].contiguous()))

    def weights_of(self, member: int) -> Weights:
        """Named and shaped as `nn.Linear` layers over the numbers and the one-hot categories."""
        own = {name: each.detach()[..., member, :] for name, each in self.named_parameters()}
        layers = {
            "hidden.weight": torch.cat([own["number_weight"], own["category_weight"]]).T,
            "hidden.bias": own["hidden_bias"],
            "output.weight": own["output_weight"].unsqueeze(0),
            "output.bias": own["output_bias"],
        }
        if self.attention_v is not None:
            layers["attention_v.weight"] = own["attention_v"]
            layers["attention_w.weight"] = own["attention_w"].unsqueeze(0)
        return {name: each.cpu().numpy().copy() for name, each in layers.items()}

    def _hidden(self, inputs: Inputs) -> Tensor:
        """By (row, member × unit). A one-hot column is a look-up, however many values it has."""
        table = torch.cat([self.category_weight, self.hidden_bias.unsqueeze(0)]).flatten(1)
        codes = functional.pad(inputs.codes, (0, 1), value=len(table) - 1)
        summed = functional.embedding_bag(codes, table, mode="sum")
        return summed.addmm_(inputs.numbers, self.number_weight.flatten(1)).relu_()

    def _logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = _Project.apply(hidden, self.output_weight.unsqueeze(0))
        return logits.squeeze(1) + self.output_bias


class _Project(torch.autograd.Function):
    """Each member's units times its own weights, as (member, output, row).

    Autograd's own gradient would be laid out by member, and reordering it by row costs a third
    of the whole step.
    """

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor) -> Tensor:
        by_member = hidden.view(len(hidden), *weight.shape[1:]).transpose(0, 1)
        ctx.save_for_backward(by_member, weight)
        return torch.bmm(weight.transpose(0, 1), by_member.mT)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        by_member, weight = ctx.saved_tensors
        of_hidden = torch.empty_like(by_member)
        multiply = torch.mul if len(weight) == 1 else torch.bmm
        multiply(gradient.mT, weight.transpose(0, 1), out=of_hidden)
        return of_hidden.transpose(0, 1).flatten(1), torch.bmm(gradient, by_member).transpose(0, 1)
