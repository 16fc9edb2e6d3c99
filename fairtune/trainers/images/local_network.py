"""The network that ReBias, RUBi and learned-mixin take to capture the bias."""

from itertools import pairwise

import torch
from torch import Tensor, nn

_CHANNELS = (3, 16, 32, 64, 128)
_PIXELS_A_SIDE = 4


class LocalNetwork(nn.Module):
    """Four 1×1 convolutions and an average pool, so it sees colours and never a shape.

    It reads an even grid of pixels, which tells the colours at a small part of the cost.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for before, after in pairwise(_CHANNELS):
            self.layers.extend(
                [nn.Linear(before, after, bias=False), nn.BatchNorm1d(after), nn.ReLU(inplace=True)]
            )
        self.head = nn.Linear(_CHANNELS[-1], classes)

    def features(self, images: Tensor) -> Tensor:
        """The pooled features of images given as (image, height, width, channel), 0 to 255."""
        step = images.shape[1] // _PIXELS_A_SIDE
        pixels = images[:, step // 2 :: step, step // 2 :: step].to(torch.float32) / 127.5 - 1
        each: Tensor = self.layers(pixels.flatten(0, 2))
        return each.view(len(images), -1, _CHANNELS[-1]).mean(dim=1)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(images))
        return logits
