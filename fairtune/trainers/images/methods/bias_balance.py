"""BiasBalance (Hong and Yang, "Unbiased Classification through Bias-Contrastive and Bias-Balanced
Learning")."""

import torch
from torch import Tensor

from fairtune.trainers.images.labels import Labels
from fairtune.trainers.images.methods.vanilla import Vanilla
from fairtune.trainers.images.settings import BaddSettings


class BiasBalance(Vanilla):
    """Training adds log p(class | bias) to the logits, so the network needn't learn it."""

    def __init__(self, labels: Labels, settings: BaddSettings) -> None:
        super().__init__(labels, settings)
        counts = torch.bincount(labels.cells(), minlength=labels.classes * labels.combinations)
        # One more of each, so that a cell which train lacks isn't taken to be impossible.
        counts = counts.view(labels.classes, -1).T + 1
        self._shift = settings.prior_scale * (counts / counts.sum(dim=1, keepdim=True)).log()
        self._bias = labels.joint_bias()

    def loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        return super().loss(logits + self._shift[self._bias[rows]], rows)
