"""ReBias (Bahng et al., "Learning De-biased Representations with Biased Representations").

Here both networks move at once on one batch, and don't take turns. The kernel is as wide as the
batch's median distance, not 1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairtune.trainers.images import pairs
from fairtune.trainers.images.lazy_torch import functional
from fairtune.trainers.images.method import ImageMethod

if TYPE_CHECKING:
    from torch import Tensor

    from fairtune.trainers.images.run import Batch

_FEWEST_FOR_HSIC = 4


class ReBias(ImageMethod):
    """Keeps the features independent of a colour-only network's, which tries to follow them."""

    takes_head_epochs = False

    rebias_weight: float = ImageMethod.setting(
        1.0, ge=0, search={"low": 0.1, "high": 100, "log": True}
    )

    def setup(self) -> None:
        self.local = self.run.new_local_network()

    def loss(self, batch: Batch) -> Tensor:
        biased = self.local.features(batch.images)
        own, other = kernel(batch.features), kernel(biased)
        # Each network sees the other as fixed, so one step moves them in opposite directions.
        dependence = hsic(own, other.detach()) - hsic(own.detach(), other)
        local_loss = functional.cross_entropy(self.local.head(biased), batch.labels)
        return super().loss(batch) + local_loss + self.rebias_weight * dependence


def kernel(features: Tensor) -> Tensor:
    """A Gaussian kernel as wide as the median distance, so that it suits features of any scale."""
    distances = pairs.squared_distances(features)
    return (-distances / (2 * distances.detach().median().clamp_min(1e-6))).exp()


def hsic(first: Tensor, second: Tensor) -> Tensor:
    """The unbiased estimate of HSIC from two kernel matrices (Song et al., 2012)."""
    count = len(first)
    if count < _FEWEST_FOR_HSIC:
        return first.new_zeros(())
    first, second = first.clone().fill_diagonal_(0), second.clone().fill_diagonal_(0)
    return (
        (first * second).sum()
        + first.sum() * second.sum() / ((count - 1) * (count - 2))
        - 2 * first.sum(dim=0) @ second.sum(dim=0) / (count - 2)
    ) / (count * (count - 3))
