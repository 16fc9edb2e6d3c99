"""FLAC (Sarridis et al., "Fairness-Aware Representation Learning by Suppressing Attribute-Class
Associations").

Here the head reads features of length 1, and cross-entropy always has the weight 1: where the
authors' is 0.01, multiply their other weight and their weight decay by 100.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairtune.model.images.architecture import POOLED_LAYER
from fairtune.trainers.images import pairs
from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.method import ImageMethod
from fairtune.trainers.images.methods.bases import OnUnitSphere, WithBiasModel

if TYPE_CHECKING:
    from torch import Tensor

    from fairtune.trainers.images.run import Batch


class FLAC(OnUnitSphere, WithBiasModel):
    """Draws together images that share only their class, and parts those that share only the bias.

    A bias model tells which share the bias.
    """

    flac_weight: float = ImageMethod.setting(
        100.0, ge=0, search={"low": 10, "high": 10_000, "log": True}
    )
    flac_power: float = ImageMethod.setting(1.0, gt=0, search=[0.5, 1])

    def setup(self) -> None:
        run = self.run
        source = self.captured_bias(POOLED_LAYER, 1.0)
        with run.autocast():
            self._bias_of = source.features(run.pixels, run.labels)

    def loss(self, batch: Batch) -> Tensor:
        captured = functional.normalize(self._bias_of(batch.rows, batch.inputs).flatten(1).float())
        penalty = divergence(batch.features, captured, batch.labels, self.flac_power)
        return super().loss(batch) + self.flac_weight * penalty


def divergence(features: Tensor, captured: Tensor, labels: Tensor, power: float) -> Tensor:
    """How far the features' similarities lie from the opposite of the bias features'."""
    own, of_bias = _similarities(features, power), _similarities(captured, power)
    threshold = (of_bias.max() + of_bias.min()) / 2
    same, different = pairs.Pairs.by(labels)
    kept = (same & (of_bias < threshold)) | (different & (of_bias > threshold))
    found, wanted = _shares(own, kept), _shares(1 - of_bias, kept)
    return pairs.mean_over((found - wanted) * (found.log() - wanted.log()), kept)


def _similarities(features: Tensor, power: float) -> Tensor:
    # The root has no gradient at 0.
    return (1 + (pairs.squared_distances(features) + 1e-6) ** (power / 2)).reciprocal()


def _shares(values: Tensor, kept: Tensor) -> Tensor:
    """Each kept pair's share of its row, and 1 for any other pair."""
    values = values.clamp_min(1e-7)
    return torch.where(kept, values / (values * kept).sum(dim=1, keepdim=True).clamp_min(1e-7), 1)
