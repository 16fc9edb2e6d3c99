"""LNL (Kim et al., "Learning Not to Learn")."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fairtune.trainers.images.lazy_torch import functional
from fairtune.trainers.images.method import ImageMethod

if TYPE_CHECKING:
    from torch import Tensor
    from torch.optim import Optimizer

    from fairtune.trainers.images.run import Batch

_CUT_AFTER = 2


class LNL(ImageMethod):
    """An adversary reads the bias from the second stage's maps, which learn to defeat it.

    Both move at once, from one forward pass. Without stages, it reads the pooled features.
    """

    needs_bias_labels = True
    takes_head_epochs = False

    lnl_entropy: float = ImageMethod.setting(
        0.01, ge=0, search={"low": 0.001, "high": 1, "log": True}
    )
    lnl_reversal: float = ImageMethod.setting(
        0.1, ge=0, search={"low": 0.01, "high": 1, "log": True}
    )

    def setup(self) -> None:
        self.bias = self.run.labels.joint_bias()
        self.adversary = self.run.new_network(self.run.labels.combinations)

    def step(self, batch: Batch, optimizers: Sequence[Optimizer]) -> Tensor:
        [optimizer] = optimizers
        own, adversarys = self.losses(batch)
        optimizer.zero_grad()
        own.backward(inputs=list(self.run.network.parameters()), retain_graph=True)
        adversarys.backward(inputs=list(self.adversary.parameters()))
        optimizer.step()
        return own

    def losses(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """What the network minimises, and what the adversary does."""
        loss, guess = self.loss(batch), self._guess(batch)
        entropy = functional.cross_entropy(guess, guess.softmax(dim=1))
        missed = functional.cross_entropy(guess, self.bias[batch.rows])
        return loss - self.lnl_entropy * entropy - self.lnl_reversal * missed, missed

    def _guess(self, batch: Batch) -> Tensor:
        features = batch.features
        if self.settings.has_stages:
            maps = batch.stage_outputs[_CUT_AFTER - 1]
            with self.run.autocast():
                features = self.adversary.features_after(_CUT_AFTER, maps)
        return self.run.outputs(self.adversary.head, features)
