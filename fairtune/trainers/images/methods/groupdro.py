"""GroupDRO (Sagawa et al., "Distributionally Robust Neural Networks for Group Shifts")."""

import torch
from torch import Tensor

from fairtune.trainers.images.labels import Labels, balancing_weights
from fairtune.trainers.images.methods.vanilla import Phase, Vanilla
from fairtune.trainers.images.progress import State
from fairtune.trainers.images.settings import BaddSettings


class GroupDRO(Vanilla):
    """Draws every (class, bias) cell equally often, and shifts weight to those that do worst."""

    def __init__(self, labels: Labels, settings: BaddSettings) -> None:
        super().__init__(labels, settings)
        self._cell = labels.cells()
        self._cells = self._cell.unique()
        self._log_weights = torch.zeros(len(self._cells), device=self._cells.device)

    def loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        # Not `index_add`, which on a GPU either sorts or gives other sums from run to run.
        is_member = self._cell[rows] == self._cells[:, None]
        sums = (is_member * self.row_losses(logits, rows)).sum(dim=1)
        by_cell: Tensor = sums / is_member.sum(dim=1).clamp_min(1)
        self._log_weights += self.settings.dro_step * by_cell.detach()
        return (self._log_weights.softmax(dim=0) * by_cell).sum()

    def state_dict(self) -> State:
        return {"log_weights": self._log_weights}

    def load_state_dict(self, state: State) -> None:
        self._log_weights.copy_(state["log_weights"])

    def network_phase(self) -> Phase:
        return Phase(self.settings.epochs, self.loss, balancing_weights(self._cell))
