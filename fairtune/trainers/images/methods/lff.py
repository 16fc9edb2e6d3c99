"""LfF (Nam et al., "Learning from Failure")."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.method import ImageMethod

if TYPE_CHECKING:
    from torch import Tensor

    from fairtune.trainers.images.run import Batch


class LfF(ImageMethod):
    """A twin learns what is easy. The network weights each image by how hard the twin finds it."""

    takes_head_epochs = False

    lff_q: float = ImageMethod.setting(0.7, gt=0, le=1, search={"low": 0.3, "high": 1})
    lff_memory: float = ImageMethod.setting(0.7, ge=0, lt=1, search={"low": 0, "high": 0.9})

    def setup(self) -> None:
        self.twin = self.run.new_network()
        target = self.run.labels.target
        # By (twin or own, row). Below 0 until the row's first visit.
        self.mean_losses = torch.full((2, len(target)), -1.0, device=target.device)

    def loss(self, batch: Batch) -> Tensor:
        logits = self.run.outputs(self.twin, batch.inputs)
        twins = functional.cross_entropy(logits, batch.labels, reduction="none")
        own = batch.row_losses()
        hard_for_twin, hard = self._difficulty(batch, torch.stack([twins, own]).detach())
        # The gradient of generalised cross-entropy, which favours what the twin already knows.
        ease = self.lff_q * (-self.lff_q * twins.detach()).exp()
        weights: Tensor = hard_for_twin / (hard_for_twin + hard + 1e-8)
        return (ease * twins + weights * own).mean()

    def _difficulty(self, batch: Batch, losses: Tensor) -> Tensor:
        """Each image's running mean loss in both networks, as a share of its class's largest."""
        before, labels = self.mean_losses[:, batch.rows], self.run.labels
        means = torch.where(before < 0, losses, losses.lerp(before, self.lff_memory))
        self.mean_losses[:, batch.rows] = means
        largest = means.new_zeros(2, labels.classes)
        largest.scatter_reduce_(1, labels.target.expand(2, -1), self.mean_losses, "amax")
        return means / largest[:, batch.labels].clamp_min(1e-8)
