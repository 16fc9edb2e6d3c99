"""Colour jitter for a whole batch, with a draw of its own for each image."""

import math

import torch
from torch import Tensor

_MOST_CHANGE = 0.4
_MOST_HUE_TURN = 0.1
_LUMA = (0.299, 0.587, 0.114)


def jittered(images: Tensor, chance: float) -> Tensor:
    """With that chance, change an image's brightness, contrast, saturation and hue.

    In and out are (image, height, width, channel), 0 to 255.
    """
    images = images.float()
    draws = torch.rand(5, len(images), 1, 1, 1, device=images.device)
    brightness, contrast, saturation = 1 + _MOST_CHANGE * (2 * draws[:3] - 1)
    luma = images.new_tensor(_LUMA)[:, None]
    changed = (images * brightness).clamp(0, 255)
    mean_grey = (changed @ luma).mean(dim=(1, 2), keepdim=True)
    changed = mean_grey.lerp(changed, contrast).clamp(0, 255)
    changed = (changed @ luma).lerp(changed, saturation).clamp(0, 255)
    changed = _hue_turned(changed, 2 * math.pi * _MOST_HUE_TURN * (2 * draws[3] - 1))
    return torch.where(draws[4] < chance, changed.clamp(0, 255), images)


def _hue_turned(images: Tensor, angle: Tensor) -> Tensor:
    """Each colour, turned about the axis of greys."""
    grey = images.mean(dim=-1, keepdim=True)
    across = (images.roll(1, dims=-1) - images.roll(-1, dims=-1)) / math.sqrt(3)
    return grey + (images - grey) * angle.cos() + across * angle.sin()
