"""The pairs of images in a batch, for losses that compare features."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from fairtune.trainers.images.lazy_torch import torch

if TYPE_CHECKING:
    from torch import Tensor


class Pairs(NamedTuple):
    """Masks by (image, image). No image is paired with itself."""

    same: Tensor
    different: Tensor

    @classmethod
    def by(cls, labels: Tensor) -> Pairs:
        """The pairs whose labels are equal, and those whose labels aren't."""
        different = labels[:, None] != labels
        return cls((~different).fill_diagonal_(False), different)


def mean_over(values: Tensor, mask: Tensor, dim: int | None = None) -> Tensor:
    """The mean of the values that the mask keeps, and 0 where it keeps none."""
    return torch.where(mask, values, 0).sum(dim) / mask.sum(dim).clamp_min(1)


def squared_distances(features: Tensor) -> Tensor:
    """The squared distance between every two rows."""
    products = features @ features.T
    lengths = products.diagonal()
    return (lengths[:, None] + lengths - 2 * products).clamp_min(0)
