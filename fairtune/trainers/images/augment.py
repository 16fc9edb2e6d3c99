"""Augmentation of a whole batch in one resampling, with a draw of its own for each image."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fairtune.core.counts import Array
from fairtune.trainers.images.common_settings import Augmentation
from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.placing import sent

if TYPE_CHECKING:
    from torch import Tensor


class _Views(NamedTuple):
    """The part of each image to show, where the stored image runs from −1 to 1 on both axes."""

    matrix: Array
    """(image, 2, 2)"""
    centre: Array
    """(image, 2)"""
    padding: str = "border"
    interpolation: str = "bilinear"


def _affine(count: int, stored: int, size: int, rng: np.random.Generator) -> _Views:
    """Small turns, zooms, shears and shifts, and no mirror: for digits and other signs."""
    turn = _turns(np.radians(rng.uniform(-15, 15, count)))
    stretch = _diagonal(np.exp(rng.uniform(-0.15, 0.15, (count, 2))))
    stretch[:, 0, 1] = rng.uniform(-0.2, 0.2, count)
    matrix = turn @ stretch * (size / stored)
    return _Views(matrix, rng.uniform(-0.15, 0.15, (count, 2)), interpolation="nearest")


def _flip(count: int, stored: int, size: int, rng: np.random.Generator) -> _Views:
    return _Views(_mirrored(np.full((count, 2), size / stored), rng), np.zeros((count, 2)))


def _pad_crop(count: int, stored: int, size: int, rng: np.random.Generator) -> _Views:
    """Shifts by whole pixels, up to an eighth of the side: 4 of 32."""
    shift = rng.integers(-(size // 8), size // 8 + 1, (count, 2)) * 2 / stored
    return _flip(count, stored, size, rng)._replace(centre=shift, padding="zeros")


def _resized_crop(count: int, stored: int, size: int, rng: np.random.Generator) -> _Views:
    """70 to 100% of the area, with sides in a ratio from 3:4 to 4:3."""
    area = rng.uniform(0.7, 1, (count, 1))
    ratio = (4 / 3) ** rng.uniform(-1, 1, count)
    sides = np.sqrt(area * np.column_stack([ratio, 1 / ratio])).clip(max=1)
    return _Views(_mirrored(sides, rng), rng.uniform(-1, 1, (count, 2)) * (1 - sides))


def _turns(angle: Array) -> Array:
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.array([[cosine, -sine], [sine, cosine]]).transpose(2, 0, 1)


def _mirrored(sides: Array, rng: np.random.Generator) -> Array:
    sides[:, 0] *= rng.choice([-1, 1], len(sides))
    return _diagonal(sides)


def _diagonal(pairs: Array) -> Array:
    return np.asarray(pairs[:, :, None] * np.eye(2))


_VIEWS: dict[str, Callable[[int, int, int, np.random.Generator], _Views]] = {
    "affine": _affine,
    "flip": _flip,
    "pad_crop": _pad_crop,
    "resized_crop": _resized_crop,
}


def augmented(images: Tensor, size: int, kind: Augmentation, rng: np.random.Generator) -> Tensor:
    """Draw a view of each image. In and out are (image, height, width, channel), 0 to 255."""
    return _resampled(images, size, _VIEWS[kind](len(images), images.shape[1], size, rng))


def turned(images: Tensor, degrees: float) -> Tensor:
    """Turn each image by up to this angle either way, drawn from PyTorch's global generator."""
    angle = np.radians(degrees * (2 * torch.rand(len(images)).numpy() - 1))
    views = _Views(_turns(angle), np.zeros((len(images), 2)), interpolation="nearest")
    return _resampled(images, images.shape[1], views)


def _resampled(images: Tensor, size: int, views: _Views) -> Tensor:
    pixels = images.permute(0, 3, 1, 2).float()
    theta = sent(torch.from_numpy(np.dstack([views.matrix, views.centre])).float(), pixels.device)
    # As `affine_grid`, whose product for each image takes longer than the sampling.
    centres = (2 * torch.arange(size, device=theta.device) + 1) / size - 1
    across, down = torch.meshgrid(centres, centres, indexing="xy")
    points = torch.stack([across, down, torch.ones_like(down)], dim=-1).flatten(0, 1)
    grid = (theta.flatten(0, 1) @ points.T).view(-1, 2, size, size).permute(0, 2, 3, 1)
    sampled = functional.grid_sample(
        pixels, grid, views.interpolation, views.padding, align_corners=False
    )
    return sampled.permute(0, 2, 3, 1).contiguous()
