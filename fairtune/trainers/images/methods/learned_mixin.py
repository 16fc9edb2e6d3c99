"""Learned-mixin with an entropy penalty (Clark et al., "Don't Take the Easy Way Out").

Here the gate is trained.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.method import ImageMethod, Stage

if TYPE_CHECKING:
    from torch import Tensor

    from fairtune.trainers.images.run import Batch


class LearnedMixin(ImageMethod):
    """Training adds a colour-only network's logits, by a weight that is learnt for each image."""

    takes_head_epochs = False

    mixin_entropy: float = ImageMethod.setting(
        0.36, ge=0, search={"low": 0.01, "high": 3, "log": True}
    )
    mixin_epochs: int = ImageMethod.setting(5, ge=1, search=[1, 2, 5])

    def setup(self) -> None:
        self.local = self.run.new_local_network()
        self.gate = torch.nn.Linear(self.run.network.head.in_features, 1)

    def stages(self) -> list[Stage]:
        return [Stage(self.mixin_epochs, self._local_loss), Stage(self.settings.epochs)]

    def loss(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            biased = self.local.eval()(batch.images)
        added = functional.softplus(self.gate(batch.features)) * biased
        # Without it the gate can close, which is plain training.
        entropy = functional.cross_entropy(added, added.softmax(dim=1))
        mixed = functional.cross_entropy(batch.logits + added, batch.labels)
        return mixed + self.mixin_entropy * entropy

    def _local_loss(self, batch: Batch) -> Tensor:
        return functional.cross_entropy(self.local(batch.images), batch.labels)
