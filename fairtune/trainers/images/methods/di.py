"""Domain-independent training (Wang et al., "Towards Fairness in Visual Recognition")."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.method import ImageMethod

if TYPE_CHECKING:
    from torch import Tensor
    from torch.optim import Optimizer

    from fairtune.trainers.images.run import Batch


class DomainIndependent(ImageMethod):
    """Each value of the bias has a head that only its images train. Their mean predicts."""

    needs_bias_labels = True
    takes_head_epochs = False

    def setup(self) -> None:
        labels, head = self.run.labels, self.run.network.head
        self.bias = labels.joint_bias()
        self.heads = torch.nn.Linear(head.in_features, labels.combinations * labels.classes)

    def loss(self, batch: Batch) -> Tensor:
        logits = self.heads(batch.features).unflatten(1, (-1, self.run.labels.classes))
        own = logits.take_along_dim(self.bias[batch.rows, None, None], dim=1).squeeze(1)
        return functional.cross_entropy(own, batch.labels)

    def step(self, batch: Batch, optimizers: Sequence[Optimizer]) -> Tensor:
        loss = super().step(batch, optimizers)
        # The mean of linear heads is one linear head, so the stored network is a plain one.
        both = zip(self.run.network.head.parameters(), self.heads.parameters(), strict=True)
        for mean, each in both:
            mean.data.copy_(each.data.view(-1, *mean.shape).mean(dim=0))
        return loss
