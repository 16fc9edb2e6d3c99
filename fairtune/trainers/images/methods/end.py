"""EnD (Tartaglione et al., "Entangling and Disentangling Deep Representations for Bias
Correction").

Here the head reads features of length 1, which end in tanh except in a fine-tuned timm model. Every
pair of two different images counts once.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairtune.trainers.images import pairs
from fairtune.trainers.images.method import ImageMethod
from fairtune.trainers.images.methods.bases import OnUnitSphere

if TYPE_CHECKING:
    from torch import Tensor

    from fairtune.trainers.images.run import Batch

_WEIGHTS = {"low": 0.1, "high": 50, "log": True}


class EnD(OnUnitSphere):
    """Decorrelates features of images that share a bias, and aligns those of a class that don't."""

    needs_bias_labels = True
    needs_negative_features = True

    end_disentangle: float = ImageMethod.setting(1.0, ge=0, search=_WEIGHTS)
    end_entangle: float = ImageMethod.setting(1.0, ge=0, search=_WEIGHTS)

    def setup(self) -> None:
        self.bias = self.run.labels.joint_bias()

    def loss(self, batch: Batch) -> Tensor:
        apart, together = terms(batch.features, batch.labels, self.bias[batch.rows])
        return super().loss(batch) + self.end_disentangle * apart + self.end_entangle * together


def terms(features: Tensor, labels: Tensor, biases: Tensor) -> tuple[Tensor, Tensor]:
    """The disentangling and the entangling term, for features of length 1."""
    cosines, (same, different) = features @ features.T, pairs.Pairs.by(biases)
    by_value = ((biases.unique()[:, None] == biases) * (cosines * same).sum(dim=1)).sum(dim=1)
    return (
        by_value.abs().sum() / same.sum().clamp_min(1),
        pairs.mean_over((1 - cosines) / 2, pairs.Pairs.by(labels).same & different),
    )
