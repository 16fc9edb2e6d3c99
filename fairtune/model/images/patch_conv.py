"""A convolution that trains as one matrix product where that is faster.

For strided convolutions of small maps, oneDNN's backward pass reaches about half the rate of a
matrix product: in bfloat16, and in float32 on a CPU that stops at AVX2. PyTorch's own `unfold` is
too slow to make up for it.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDEST_MAP = 16
_COLOURS = 3
_PAYS_IN_FLOAT32 = torch.backends.cpu.get_cpu_capability() == "AVX2"


class PatchConv2d(nn.Conv2d):
    """A square convolution without a bias. Scoring and GPUs take PyTorch's usual path."""

    def forward(self, input: Tensor) -> Tensor:
        images, channels, _, side = input.shape
        is_small = side <= _WIDEST_MAP and channels > _COLOURS
        is_mixed = torch.is_autocast_enabled("cpu")
        pays = input.is_cpu and (is_mixed or _PAYS_IN_FLOAT32)
        if not (self.training and pays and self.stride[0] > 1 and is_small):
            return super().forward(input)
        layout = _layout(images, side, self.kernel_size[0], self.stride[0], int(self.padding[0]))
        maps = input.bfloat16() if is_mixed else input
        positions = maps.permute(0, 2, 3, 1).reshape(-1, channels)
        weight = self.weight.permute(0, 2, 3, 1).flatten(1)
        patches = _Patches.apply(positions, layout).view(images, layout.side, layout.side, -1)
        return functional.linear(patches, weight).permute(0, 3, 1, 2)


class _Sums(NamedTuple):
    """A sparse matrix of ones: each row of its product is the sum of a run of `rows`."""

    rows: Tensor
    starts: Tensor

    def of(self, matrix: Tensor) -> Tensor:
        return functional.embedding_bag(self.rows, matrix, self.starts, mode="sum")


class _Layout(NamedTuple):
    side: int
    """Of the output."""
    to_patches: _Sums
    to_positions: _Sums


class _Patches(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, positions: Tensor, layout: _Layout) -> Tensor:
        context.layout = layout
        return layout.to_patches.of(positions.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.layout.to_positions.of(gradient), None


@lru_cache(maxsize=16)
def _layout(images: int, side: int, kernel: int, stride: int, padding: int) -> _Layout:
    numbers = torch.arange(images * side * side).view(images, side, side)
    padded = functional.pad(numbers, [padding] * 4, value=-1)
    windows = padded.unfold(1, kernel, stride).unfold(2, kernel, stride)
    [taps] = (windows.flatten() >= 0).nonzero(as_tuple=True)
    positions = windows.flatten()[taps]
    return _Layout(
        windows.shape[1],
        _sums(positions, taps, windows.numel()),
        _sums(taps, positions, numbers.numel()),
    )


def _sums(sources: Tensor, targets: Tensor, count: int) -> _Sums:
    targets, order = targets.sort(stable=True)
    return _Sums(sources[order].int(), torch.searchsorted(targets, torch.arange(count)).int())
