"""Plain cross-entropy: what every other method departs from."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from fairtune.trainers.images.labels import Labels, balancing_weights
from fairtune.trainers.images.progress import State
from fairtune.trainers.images.settings import BaddSettings


class Phase(NamedTuple):
    epochs: int
    loss: Callable[[Tensor, Tensor], Tensor]
    """From a batch's logits and row numbers."""
    chances: Tensor | None = None
    """Each row's weight in drawing batches. Without it, an epoch is a shuffle."""


class Vanilla:
    def __init__(self, labels: Labels, settings: BaddSettings) -> None:
        self.labels = labels
        self.settings = settings

    def loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        return functional.cross_entropy(logits, self.labels.target[rows])

    def row_losses(self, logits: Tensor, rows: Tensor) -> Tensor:
        return functional.cross_entropy(logits, self.labels.target[rows], reduction="none")

    def state_dict(self) -> State:
        """What the method itself has learnt, for a checkpoint."""
        return {}

    def load_state_dict(self, state: State) -> None:
        """The inverse of `state_dict`."""

    def network_phase(self) -> Phase:
        return Phase(self.settings.epochs, self.loss)

    def head_phase(self) -> Phase:
        """The epochs for the last layer alone."""
        epochs = self.settings.head_epochs
        if not self.settings.head_balance:
            return self.network_phase()._replace(epochs=epochs)
        weights = balancing_weights(self.labels.cells())
        return Phase(
            epochs, lambda logits, rows: (self.row_losses(logits, rows) * weights[rows]).mean()
        )
