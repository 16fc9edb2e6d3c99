"""DFR (Kirichenko et al., "Last Layer Re-Training is Sufficient for Robustness to Spurious
Correlations").
"""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal

from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.method import ImageMethod, Stage

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fairtune.trainers.images.run import Batch

_SUBSETS = 10
_STEPS = 300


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
        refit(network.head, features, labels.target, labels.cells(), self.dfr_c)


def _measure(batch: Batch, optimizers: object) -> Tensor:
    return batch.row_losses().mean()


def refit(head: nn.Linear, features: Tensor, labels: Tensor, cells: Tensor, c: float) -> None:
    """Set the head's weights. `c` is the inverse strength of the penalty, as in scikit-learn."""
    features = features.detach()
    mean, deviation = features.mean(dim=0), features.std(dim=0, correction=0)
    # A feature that never varies here gets no weight.
    scale = torch.where(deviation > 1e-6, 1 / deviation, 0)
    rows = torch.stack([_balanced_subset(cells.cpu()) for _ in range(_SUBSETS)]).to(labels.device)
    wanted = functional.one_hot(labels, head.out_features).to(features.dtype)
    fitted = l1_logistic(((features - mean) * scale)[rows], wanted[rows], c).mean(dim=0)
    with torch.no_grad():
        head.weight.copy_(fitted[:-1].T * scale)
        head.bias.copy_(fitted[-1] - head.weight @ mean)


def l1_logistic(features: Tensor, wanted: Tensor, c: float) -> Tensor:
    """Fit each subset by FISTA. Gives (subset, feature, class), with the intercepts last.

    For several classes scikit-learn has only SAGA, which fits one subset at a time on the CPU.
    """
    inputs = functional.pad(features, (0, 1), value=1.0)
    rate = 2 / torch.linalg.matrix_norm(inputs, ord=2, keepdim=True).square()
    shrinkage = functional.pad(rate.expand(-1, features.shape[2], 1) / c, (0, 0, 0, 1))
    weights = ahead = inputs.new_zeros(len(inputs), inputs.shape[2], wanted.shape[2])
    for step in range(_STEPS):
        moved = ahead - rate * (inputs.mT @ ((inputs @ ahead).softmax(dim=2) - wanted))
        weights, before = moved - moved.clamp(-shrinkage, shrinkage), weights
        ahead = weights + step / (step + 3) * (weights - before)
    return weights


def _balanced_subset(cells: Tensor) -> Tensor:
    """As many rows of every occupied cell as the smallest has."""
    order = torch.randperm(len(cells))
    order = order[cells[order].argsort(stable=True)]
    sizes = cells.unique(return_counts=True)[1]
    return order[(sizes.cumsum(0) - sizes)[:, None] + torch.arange(int(sizes.min()))].flatten()
