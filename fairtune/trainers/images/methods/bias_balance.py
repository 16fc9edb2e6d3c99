"""BiasBalance (Hong and Yang, "Unbiased Classification through Bias-Contrastive and Bias-Balanced
Learning")."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.method import ImageMethod

if TYPE_CHECKING:
    from fairtune.trainers.images.run import Batch


class BiasBalance(ImageMethod):
    """Training adds log p(class | bias) to the logits, so the network needn't learn it."""

    needs_bias_labels = True

    prior_scale: float = ImageMethod.setting(1.0, ge=0, search={"low": 0.5, "high": 2})

    def setup(self) -> None:
        self.shift = self.prior_scale * self.run.labels.log_prior()
        self.bias = self.run.labels.joint_bias()

    def loss(self, batch: Batch) -> torch.Tensor:
        shifted = batch.logits + self.shift[self.bias[batch.rows]]
        return functional.cross_entropy(shifted, batch.labels)
