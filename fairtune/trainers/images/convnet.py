"""The paper's four-convolution network for digits, and a compact one like it."""

from copy import deepcopy
from typing import Any

from torch import Tensor, nn

from fairtune.trainers.images.common_settings import POOLED_LAYER
from fairtune.trainers.images.network import Network
from fairtune.trainers.images.patch_conv import PatchConv2d

_CHANNELS = (16, 32, 64, 128)
_KERNELS_AND_STRIDE = {"compact": ((5, 3, 3, 3), 2), "paper": ((7, 7, 7, 7), 1)}


class ConvNet(Network):
    """Four convolutions with batch norm and ReLU, an average pool and a linear head."""

    def __init__(
        self,
        backbone: str,
        classes: int,
        layer: int = POOLED_LAYER,
        concatenate: bool = False,
        width: float = 1.0,
    ) -> None:
        super().__init__(layer, concatenate)
        kernels, stride = _KERNELS_AND_STRIDE[backbone]
        self.channels = tuple(round(each * width) for each in _CHANNELS)
        inputs = [3, *self.channels]
        if concatenate:
            inputs[layer] *= 2
        self.blocks = nn.ModuleList(
            nn.Sequential(
                PatchConv2d(before, after, kernel, stride, kernel // 2, bias=False),
                nn.BatchNorm2d(after),
                nn.ReLU(inplace=True),
            )
            for before, after, kernel in zip(inputs, self.channels, kernels, strict=False)
        )
        self.head = nn.Linear(inputs[-1], classes)

    def allow_negative_features(self) -> None:
        last: Any = self.blocks[-1]
        last[2] = nn.Tanh()

    def frozen(self) -> Network:
        folded = deepcopy(self).eval()
        blocks: Any = folded.blocks
        for block in blocks:
            block[0], block[1] = nn.utils.fuse_conv_bn_eval(block[0], block[1]), nn.Identity()
        return folded

    def normalised(self, pixels: Tensor) -> Tensor:
        return (pixels / 127.5).sub_(1)

    def stage(self, number: int, hidden: Tensor) -> Tensor:
        output: Tensor = self.blocks[number - 1](hidden)
        return output
