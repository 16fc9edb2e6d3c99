"""BiasCon with BiasBalance (Hong and Yang, "Unbiased Classification through Bias-Contrastive and
Bias-Balanced Learning").

Here the head reads features of length 1, and cross-entropy always has the weight 1: where the
authors' is 0.01, multiply their other weight and their weight decay by 100. Their `biascon_weight`
is then 100, and their `biascon_jitter` 0.8. Frozen, the second batch has one view of each image,
not turned.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from fairtune.trainers.images import augment, pairs
from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.method import ImageMethod
from fairtune.trainers.images.methods.bases import OnUnitSphere

if TYPE_CHECKING:
    from torch import Tensor

    from fairtune.trainers.images.run import Batch

_TEMPERATURE = 0.07
_DEGREES = 20
_MOST_CHANGE = 0.4
_MOST_HUE_TURN = 0.1
_LUMA = (0.299, 0.587, 0.114)


class BiasCon(OnUnitSphere):
    """Draws together images of one class that differ in bias, beside BiasBalance's loss.

    The contrastive loss has a batch of its own, in which rare cells are drawn more often.
    """

    needs_bias_labels = True

    biascon_weight: float = ImageMethod.setting(
        1.0, ge=0, search={"low": 0.1, "high": 100, "log": True}
    )
    biascon_oversample: float = ImageMethod.setting(
        10.0, ge=1, search={"low": 1, "high": 100, "log": True}
    )
    biascon_jitter: float = ImageMethod.setting(0.0, ge=0, le=1, search=[0, 0.8])

    @property
    def needs_images(self) -> bool:
        return self.biascon_jitter > 0

    def setup(self) -> None:
        labels = self.run.labels
        self.bias, self.shift = labels.joint_bias(), labels.log_prior()
        counts = labels.cell_counts().double()
        rarity = (counts.sum(dim=1, keepdim=True) / counts).flatten()[labels.cells()].cpu()
        self.chance_ends = rarity.clamp_max(self.biascon_oversample * rarity.min()).cumsum(0)

    def loss(self, batch: Batch) -> Tensor:
        shifted = batch.logits + self.shift[self.bias[batch.rows]]
        views = self._views(batch)
        contrast = contrastive_loss(views.features, views.labels, self.bias[views.rows])
        return functional.cross_entropy(shifted, batch.labels) + self.biascon_weight * contrast

    def _views(self, batch: Batch) -> Batch:
        """Two views each of half as many images. A frozen run has one each of as many."""
        copies = 1 if self.settings.freeze else 2
        draws = torch.rand(len(batch.rows) // copies, dtype=torch.float64) * self.chance_ends[-1]
        views = batch.again(torch.searchsorted(self.chance_ends, draws).repeat(copies))
        if not self.settings.freeze:
            views.images = augment.turned(views.images, _DEGREES)
        if self.biascon_jitter:
            views.images = jittered(views.images, self.biascon_jitter)
        return views


def contrastive_loss(features: Tensor, labels: Tensor, biases: Tensor) -> Tensor:
    """Supervised contrastive loss whose positives differ in bias. An anchor without any adds 0."""
    similarity = (features @ features.T / _TEMPERATURE).fill_diagonal_(-torch.inf)
    positives = pairs.Pairs.by(labels).same & pairs.Pairs.by(biases).different
    return -pairs.mean_over(similarity.log_softmax(dim=1), positives, 1).mean()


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
