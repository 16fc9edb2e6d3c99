"""The two four-block CNNs, and the place where bias features join them."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from fairtune.trainers.badd.settings import POOLED_LAYER
from fairtune.trainers.protocol import Weights

CHANNELS = (16, 32, 64, 128)
_KERNELS_AND_STRIDE = {"compact": ((5, 3, 3, 3), 2), "paper": ((7, 7, 7, 7), 1)}


class ConvNet(nn.Module):
    """Takes uint8 images as (image, height, width, channel).

    Bias features are added to the output of block `layer`, or concatenated to it. Without them
    the network acts as if they were zero.
    """

    def __init__(
        self, backbone: str, classes: int, layer: int = POOLED_LAYER, concatenate: bool = False
    ) -> None:
        super().__init__()
        self._layer = layer
        self._concatenate = concatenate
        kernels, stride = _KERNELS_AND_STRIDE[backbone]
        inputs = [3, *CHANNELS]
        if concatenate:
            inputs[layer] *= 2
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(inputs[index], CHANNELS[index], kernel, stride, kernel // 2, bias=False),
                nn.BatchNorm2d(CHANNELS[index]),
                nn.ReLU(inplace=True),
            )
            for index, kernel in enumerate(kernels)
        )
        self.head = nn.Linear(inputs[-1], classes)

    def forward(self, images: Tensor, bias: Tensor | None = None) -> Tensor:
        logits: Tensor = self.head(self.features(images, bias))
        return logits

    def features(self, images: Tensor, bias: Tensor | None = None) -> Tensor:
        """What the head classifies."""
        hidden = self.block_output(images, self._layer)
        if self._concatenate:
            beside = torch.zeros_like(hidden) if bias is None else bias.expand_as(hidden)
            hidden = torch.cat([hidden, beside], dim=1)
        elif bias is not None:
            hidden = hidden + bias
        return self._through(hidden, self._layer, POOLED_LAYER).flatten(1)

    def block_output(self, images: Tensor, layer: int) -> Tensor:
        """As (image, channel, height, width); the last block's is pooled to one position."""
        # The permuted view is already channels-last, the layout that convolutions run fastest in.
        pixels = images.permute(0, 3, 1, 2).to(self.head.weight.dtype) / 127.5 - 1
        return self._through(pixels, 0, layer)

    def _through(self, hidden: Tensor, after: int, until: int) -> Tensor:
        for index in range(after, until):
            hidden = self.blocks[index](hidden)
            if index + 1 == POOLED_LAYER:
                hidden = hidden.mean(dim=(2, 3), keepdim=True)
        return hidden


def seeded_network(
    seed: int,
    device: str,
    backbone: str,
    classes: int,
    layer: int = POOLED_LAYER,
    concatenate: bool = False,
) -> ConvNet:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = ConvNet(backbone, classes, layer, concatenate)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


def weights_of(module: nn.Module) -> Weights:
    return {
        name: tensor.detach().cpu().contiguous().numpy().copy()
        for name, tensor in module.state_dict().items()
    }


def load_weights(module: nn.Module, weights: Mapping[str, object]) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
