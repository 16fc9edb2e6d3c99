"""GroupDRO (Sagawa et al., "Distributionally Robust Neural Networks for Group Shifts")."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairtune.trainers.images.lazy_torch import torch
from fairtune.trainers.images.method import ImageMethod

if TYPE_CHECKING:
    from fairtune.trainers.images.run import Batch


class GroupDRO(ImageMethod):
    """Draws every (class, bias) cell equally often, and shifts weight to those that do worst."""

    needs_bias_labels = True

    dro_step: float = ImageMethod.setting(0.01, ge=0, search={"low": 1e-3, "high": 1, "log": True})

    def setup(self) -> None:
        self.cell = self.run.labels.cells()
        self.cells = self.cell.unique()
        self.log_weights = torch.zeros(len(self.cells), device=self.run.device)

    def chances(self) -> torch.Tensor:
        return self.run.labels.balancing_weights()

    def loss(self, batch: Batch) -> torch.Tensor:
        # Not `index_add`, which on a GPU either sorts or gives other sums from run to run.
        is_member = self.cell[batch.rows] == self.cells[:, None]
        sums = (is_member * batch.row_losses()).sum(dim=1)
        by_cell: torch.Tensor = sums / is_member.sum(dim=1).clamp_min(1)
        self.log_weights += self.dro_step * by_cell.detach()
        return (self.log_weights.softmax(dim=0) * by_cell).sum()
