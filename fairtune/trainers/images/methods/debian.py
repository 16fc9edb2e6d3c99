"""DebiAN (Li et al., "Discover and Mitigate Unknown Biases with Debiasing Alternate Networks")."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairtune.trainers.images import pairs
from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.method import ImageMethod

if TYPE_CHECKING:
    from torch import Tensor

    from fairtune.trainers.images.run import Batch

_TINY = 1e-6


class DebiAN(ImageMethod):
    """A discoverer splits each class where the network is least fair; the worse half counts more.

    Both move at once, on the same batch.
    """

    takes_head_epochs = False

    debian_weight: float = ImageMethod.setting(
        1.0, ge=0, search={"low": 0.5, "high": 100, "log": True}
    )

    def setup(self) -> None:
        self.discoverer = self.run.new_network()

    def loss(self, batch: Batch) -> Tensor:
        logits = self.run.outputs(self.discoverer, batch.inputs)
        membership = logits.take_along_dim(batch.labels[:, None], dim=1).squeeze(1).sigmoid()
        losses = batch.row_losses()
        in_class = functional.one_hot(batch.labels, logits.shape[1]).T.float()
        halves = torch.stack([membership, 1 - membership])
        sizes = in_class @ halves.T
        chance_if_right = in_class @ (halves * (-losses.detach()).exp()).T / (sizes + _TINY)
        lead = chance_if_right[:, 0] - chance_if_right[:, 1]
        imbalance = sizes.diff().flatten().abs() / in_class.sum(dim=1).clamp_min(1)
        discovery = -(lead.abs() + _TINY).log() - (1 - imbalance + _TINY).log()
        in_worse_half = torch.where(lead[batch.labels] < 0, membership, 1 - membership).detach()
        weighted = (losses * (1 + self.debian_weight * in_worse_half)).mean()
        total: Tensor = weighted + pairs.mean_over(discovery, in_class.any(dim=1))
        return total
