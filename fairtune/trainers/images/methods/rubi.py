"""RUBi (Cadene et al., "Reducing Unimodal Biases for Visual Question Answering").

Here the mask's layer is trained.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.method import ImageMethod

if TYPE_CHECKING:
    from torch import Tensor

    from fairtune.trainers.images.run import Batch


class RUBi(ImageMethod):
    """Masks the logits by a colour-only network's, so that what colour solves teaches little."""

    takes_head_epochs = False

    def setup(self) -> None:
        classes = self.run.labels.classes
        self.local = self.run.new_local_network()
        self.mask = torch.nn.Linear(self.local.head.in_features, classes)

    def loss(self, batch: Batch) -> Tensor:
        biased = self.local.features(batch.images)
        scores = self.mask(biased.detach())
        return (
            functional.cross_entropy(batch.logits * scores.sigmoid(), batch.labels)
            + functional.cross_entropy(scores, batch.labels)
            + functional.cross_entropy(self.local.head(biased), batch.labels)
        )
