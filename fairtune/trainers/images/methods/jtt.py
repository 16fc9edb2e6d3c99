"""JTT (Liu et al., "Just Train Twice").

Here errors are drawn more often, not copied.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairtune.trainers.images.lazy_torch import torch
from fairtune.trainers.images.method import ImageMethod, Stage

if TYPE_CHECKING:
    from torch import Tensor


class JTT(ImageMethod):
    """Trains briefly, then anew with the images that it got wrong drawn more often.

    An epoch keeps its length, so the second training takes as many steps as vanilla's.
    """

    takes_head_epochs = False

    jtt_epochs: int = ImageMethod.setting(1, ge=1, search=[1, 2, 4])
    jtt_repeats: float = ImageMethod.setting(
        50.0, ge=1, search={"low": 2, "high": 1000, "log": True}
    )

    def setup(self) -> None:
        self.is_wrong = torch.zeros_like(self.run.labels.target, dtype=torch.bool)

    def stages(self) -> list[Stage]:
        return [Stage(self.jtt_epochs), Stage(self.settings.epochs, start=self._start_again)]

    def chances(self) -> Tensor | None:
        return torch.where(self.is_wrong, self.jtt_repeats, 1.0) if self.is_wrong.any() else None

    def _start_again(self) -> None:
        run = self.run
        with run.autocast():
            self.is_wrong = run.all_logits().argmax(dim=1) != run.labels.target
        run.network.load_state_dict(run.new_network().state_dict())
