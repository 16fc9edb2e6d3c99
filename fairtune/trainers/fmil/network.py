"""A pack's networks, stacked so that one product serves them all, and their optimizer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fairtune.core.tensors import Weights
from fairtune.trainers.fmil.features import Inputs

Parameters = dict[str, Tensor]
"""Every one's last axis but one is the member."""


class Outputs(NamedTuple):
    """Each by (member, row)."""

    logits: Tensor
    attention: Tensor | None = None
    """The exponent in Eq. 7."""


Objective = Callable[[Outputs], Outputs]
"""From the outputs to the gradient with respect to each."""


def initial_parameters(
    members: int, numbers: int, categories: int, hidden: int, attention: int, seed: int
) -> Parameters:
    """All members start from the seed's weights."""
    generator = torch.Generator().manual_seed(seed)

    def drawn(fan_in: int, *shape: int) -> Tensor:
        return torch.empty(shape).uniform_(-1, 1, generator=generator).div_(fan_in**0.5)

    features = numbers + categories
    first_layer = torch.cat([drawn(features, rows, hidden) for rows in (numbers, categories, 1)])
    # The last category stands for those that train lacks, so it starts without an effect.
    first_layer[-2] = 0
    single = {
        "first_layer": first_layer,
        "output_weight": drawn(hidden, hidden),
        "output_bias": drawn(hidden, 1),
    }
    if attention:
        single["attention_v"] = drawn(hidden, attention, hidden)
        single["attention_w"] = drawn(attention, attention)
    return {name: torch.stack([each] * members, dim=-2) for name, each in single.items()}


class StackedNetworks:
    """The gradients are written out, since passes over the hidden layer take most of a step, and
    autograd makes twice as many."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters

    def gradients(self, inputs: Inputs, objective: Objective) -> Parameters:
        hidden = self._hidden(inputs, self._table(inputs))
        logits = self._logits(hidden)
        if "attention_v" in self.parameters:
            return self._gradients_with_attention(inputs, hidden, logits, objective)
        of_logits = objective(Outputs(logits)).logits
        # A unit's output weight is the same for every row, so it is applied after summing over
        # them. An active unit is linear in its weights, so the same sums give both layers.
        by_row = of_logits.T.contiguous().unsqueeze(2).expand_as(hidden)
        sums = _by_feature(inputs, _where_active(by_row, hidden))
        of_output = torch.linalg.vecdot(sums, self.parameters["first_layer"], dim=0)
        return {
            "first_layer": sums.mul_(self.parameters["output_weight"]),
            "output_weight": of_output,
            "output_bias": of_logits.sum(dim=1, keepdim=True),
        }

    def _gradients_with_attention(
        self, inputs: Inputs, hidden: Tensor, logits: Tensor, objective: Objective
    ) -> Parameters:
        by_member = hidden.transpose(0, 1)
        v, w = self.parameters["attention_v"], self.parameters["attention_w"]
        keys = torch.bmm(v.transpose(0, 1), by_member.mT).tanh_()
        attention = torch.bmm(w.unsqueeze(1), keys).squeeze(1)
        of_logits, of_attention = objective(Outputs(logits, attention))
        if of_attention is None:
            raise ValueError("this method makes no use of the network's attention")

        of_w = torch.bmm(of_attention.unsqueeze(1), keys.mT).squeeze(1)
        of_keys = (1 - keys * keys).mul_(of_attention.unsqueeze(1)).mul_(w.unsqueeze(2))
        of_both = torch.cat([of_logits.unsqueeze(1), of_keys], dim=1)
        both = torch.cat([self.parameters["output_weight"].unsqueeze(0), v]).transpose(0, 1)
        of_weights = torch.bmm(of_both, by_member).transpose(0, 1).contiguous()
        of_hidden = torch.bmm(of_both.mT, both).transpose(0, 1)
        return {
            "first_layer": _by_feature(inputs, _where_active(of_hidden, hidden)),
            "output_weight": of_weights[0],
            "output_bias": of_logits.sum(dim=1, keepdim=True),
            "attention_v": of_weights[1:],
            "attention_w": of_w,
        }

    def score(self, slices: Sequence[Inputs]) -> Tensor:
        """One split's logits by (member, row). Under attention, each row is a bag of one."""
        table = self._table(slices[0])
        return torch.cat([self._logits(self._hidden(each, table)) for each in slices], dim=1)

    def weights_of(self, member: int) -> Weights:
        """Named and shaped as `nn.Linear` layers over the numbers and the one-hot categories."""
        own = {name: each[..., member, :] for name, each in self.parameters.items()}
        layers = {
            "hidden.weight": own["first_layer"][:-1].T,
            "hidden.bias": own["first_layer"][-1],
            "output.weight": own["output_weight"].unsqueeze(0),
            "output.bias": own["output_bias"],
        }
        if "attention_v" in own:
            layers["attention_v.weight"] = own["attention_v"]
            layers["attention_w.weight"] = own["attention_w"].unsqueeze(0)
        return {name: each.cpu().numpy().copy() for name, each in layers.items()}

    def _table(self, inputs: Inputs) -> Tensor:
        return inputs.basis.plain @ self.parameters["first_layer"].flatten(1)

    def _hidden(self, inputs: Inputs, table: Tensor) -> Tensor:
        """By (row, member, unit)."""
        summed = inputs.differences.plain @ table
        return summed.relu_().view(-1, *self.parameters["output_weight"].shape)

    def _logits(self, hidden: Tensor) -> Tensor:
        weight = self.parameters["output_weight"].unsqueeze(1)
        logits = torch.bmm(weight, hidden.permute(1, 2, 0)).squeeze(1)
        return logits.add_(self.parameters["output_bias"])


def _where_active(gradient: Tensor, hidden: Tensor) -> Tensor:
    """The gradient before the ReLU. It takes the place of `hidden`, which is in the cache."""
    torch.ops.aten.threshold_backward.grad_input(gradient, hidden, 0, grad_input=hidden)
    return hidden


def _by_feature(inputs: Inputs, by_row: Tensor) -> Tensor:
    summed = inputs.basis.transposed @ (inputs.differences.transposed @ by_row.flatten(1))
    return summed.view(-1, *by_row.shape[1:])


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
