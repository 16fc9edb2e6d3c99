"""Many one-hidden-layer networks, stacked so that one matrix product serves them all."""

import torch
from torch import Tensor, nn

from fairtune.trainers.protocol import Weights

# Scoring in slices keeps the hidden layer of a whole pack in the processor's cache.
_ROWS_AT_ONCE = 1024


class StackedNetworks(nn.Module):
    """Every parameter's first axis is the member. All members start from the seed's weights."""

    def __init__(self, members: int, features: int, hidden: int, seed: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)

        def stacked(fan_in: int, *shape: int) -> nn.Parameter:
            initial = torch.empty(shape).uniform_(-1, 1, generator=generator) / fan_in**0.5
            return nn.Parameter(initial.expand(members, *shape).clone())

        self.hidden_weight = stacked(features, hidden, features)
        self.hidden_bias = stacked(features, hidden)
        self.output_weight = stacked(hidden, 1, hidden)
        self.output_bias = stacked(hidden, 1)

    def forward(self, x: Tensor) -> Tensor:
        """Logits by (member, row)."""
        members, width, _ = self.hidden_weight.shape
        hidden = torch.addmm(self.hidden_bias.view(-1, 1), self.hidden_weight.flatten(0, 1), x.T)
        hidden = hidden.relu_().view(members, width, len(x))
        return torch.bmm(self.output_weight, hidden).squeeze(1) + self.output_bias

    @torch.no_grad()
    def score(self, x: Tensor) -> Tensor:
        return torch.cat([self(rows) for rows in x.split(_ROWS_AT_ONCE)], dim=1)

    def weights_of(self, member: int) -> Weights:
        """Named and shaped as two `nn.Linear` layers, `hidden` and `output`."""
        return {
            name.replace("_", "."): parameter[member].detach().cpu().numpy().copy()
            for name, parameter in self.named_parameters()
        }
