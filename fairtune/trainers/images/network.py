"""A classifier in four stages, and the place where bias features join it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from fairtune.trainers.images.common_settings import POOLED_LAYER
from fairtune.trainers.protocol import Weights

KEPT_PREFIX = "bias."
"""In a stored model, marks the weights that compute the network's second input."""
# The usual last stage is 7 positions wide; the compact network's is 2, which would show nothing.
_FINE_ENOUGH = 7


class Network(nn.Module, ABC):
    """An image classifier in four stages. It takes (image, height, width, channel), 0 to 255.

    Bias features are added to the output of stage `layer`, or concatenated to it. Without them
    the network acts as if they were zero. Between stages, features are laid out as (image,
    channel, height, width).
    """

    head: nn.Linear
    channels: tuple[int, ...]
    """Of each stage's output."""
    deepest_map = POOLED_LAYER
    """The last stage in which every position still counts towards the prediction."""
    has_unit_features = False
    """Whether the head reads features that are scaled to a length of 1."""

    def __init__(self, layer: int, concatenate: bool) -> None:
        super().__init__()
        self.layer = layer
        self._concatenate = concatenate

    @abstractmethod
    def normalised(self, pixels: Tensor) -> Tensor:
        """Pixels from 0 to 255, scaled as the first stage takes them."""

    @abstractmethod
    def stage(self, number: int, hidden: Tensor) -> Tensor:
        """Apply one stage, numbered from 1."""

    def pooled(self, hidden: Tensor) -> Tensor:
        """The last stage's output, averaged to one position."""
        # So that the gradient is channels-last too, like all that it meets on its way back.
        return hidden.permute(0, 2, 3, 1).mean(dim=(1, 2))[:, :, None, None]

    def as_map(self, hidden: Tensor) -> Tensor:
        """A stage's output, with its positions where they lie in the image."""
        return hidden

    def allow_negative_features(self) -> None:
        """End in tanh in place of a ReLU, if that layer is not part of a published backbone."""

    def frozen(self) -> "Network":
        """The fastest network for inference that gives the same outputs, but for rounding."""
        return self.eval()

    def forward(self, images: Tensor, bias: Tensor | None = None) -> Tensor:
        logits: Tensor = self.head(self.features(images, bias))
        return logits

    def features(
        self, images: Tensor, bias: Tensor | None = None, seen: list[Tensor] | None = None
    ) -> Tensor:
        """What the head classifies. `seen` collects each stage's output."""
        hidden = self.block_output(images, self.layer, seen)
        if self._concatenate:
            beside = torch.zeros_like(hidden) if bias is None else bias.expand_as(hidden)
            hidden = torch.cat([hidden, beside], dim=1)
        elif bias is not None:
            hidden = hidden + bias
        return self.features_after(self.layer, hidden, seen)

    def features_and_map(
        self, images: Tensor, bias: Tensor | None, layer: int | None
    ) -> tuple[Tensor, Tensor]:
        """The features, and the output of one stage: by default the deepest with a fine map."""
        stages: list[Tensor] = []
        features = self.features(images, bias, stages)
        usable = stages[: self.deepest_map]
        fine = [each for each in usable if self.as_map(each).shape[-1] >= _FINE_ENOUGH]
        return features, (fine or usable[:1])[-1] if layer is None else usable[:layer][-1]

    def features_after(
        self, layer: int, hidden: Tensor, seen: list[Tensor] | None = None
    ) -> Tensor:
        """What the head classifies, given the output of stage `layer`."""
        features = self._through(hidden, layer, POOLED_LAYER, seen).flatten(1)
        return functional.normalize(features.float()) if self.has_unit_features else features

    def block_output(self, images: Tensor, layer: int, seen: list[Tensor] | None = None) -> Tensor:
        """The output of stage `layer`. The last stage's is pooled to one position."""
        # The permuted view is already channels-last, the layout that convolutions run fastest in.
        pixels = images.permute(0, 3, 1, 2).to(next(self.parameters()).dtype)
        return self._through(self.normalised(pixels), 0, layer, seen)

    def _through(self, hidden: Tensor, after: int, until: int, seen: list[Tensor] | None) -> Tensor:
        for number in range(after + 1, until + 1):
            hidden = self.stage(number, hidden)
            if seen is not None:
                seen.append(hidden)
            if number == POOLED_LAYER:
                hidden = self.pooled(hidden)
        return hidden


def weights_of(module: nn.Module) -> Weights:
    """A copy of a module's weights, as arrays."""
    return {
        name: tensor.detach().cpu().contiguous().numpy().copy()
        for name, tensor in module.state_dict().items()
    }


def load_weights(module: nn.Module, weights: Mapping[str, object]) -> None:
    """Set a module's weights from arrays."""
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
