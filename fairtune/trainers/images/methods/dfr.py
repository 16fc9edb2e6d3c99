"""DFR (Kirichenko et al., "Last Layer Re-Training is Sufficient for Robustness to Spurious
Correlations")."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal

from fairtune.trainers.images.lazy import sparse_head
from fairtune.trainers.images.method import ImageMethod, Stage

if TYPE_CHECKING:
    from torch import Tensor

    from fairtune.trainers.images.run import Batch


class DFR(ImageMethod):
    """Plain training, then the last layer again, with every (class, bias) cell counting alike.

    On held-out rows that is the paper's sparse logistic regression. On train it is further epochs.
    """

    takes_head_epochs = False
    added_later: ClassVar = {"dfr_rows": "train"}

    dfr_rows: Literal["train", "held_out"] = "train"
    dfr_epochs: int = ImageMethod.setting(5, ge=1, search=[1, 2, 5, 10])
    dfr_c: float = ImageMethod.setting(1.0, gt=0, search={"low": 0.01, "high": 10, "log": True})

    @property
    def needs_bias_labels(self) -> bool:  # type: ignore[override]
        return self.dfr_rows == "train"

    def needs_reweighting_rows(self) -> bool:
        return self.dfr_rows == "held_out"

    def unused(self) -> set[str]:
        return {"dfr_c"} if self.dfr_rows == "train" else {"dfr_epochs"}

    def last_stage_settings(self) -> set[str]:
        return {"dfr_rows", "dfr_epochs", "dfr_c"}

    def stages(self) -> list[Stage]:
        if self.dfr_rows == "train":
            last = Stage(self.dfr_epochs, chances=self.run.labels.balancing_weights, head_only=True)
        else:
            # An epoch that only measures, so that the curve ends at the new head.
            last = Stage(1, step=_measure, start=self._refit, head_only=True)
        return [Stage(self.settings.epochs), last]

    def _refit(self) -> None:
        network, (pixels, labels) = self.run.network.eval(), self.run.reweighting_rows()
        features = pixels.for_all_rows(lambda rows, images: network.features(images))
        sparse_head.refit(network.head, features, labels.target, labels.cells(), self.dfr_c)


def _measure(batch: Batch, optimizers: object) -> Tensor:
    return batch.row_losses().mean()
