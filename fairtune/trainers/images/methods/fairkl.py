"""FairKL (Barbano et al., "Unbiased Supervised Contrastive Learning").

Here the head reads features of length 1, which end in tanh except in a fine-tuned timm model. Every
pair of two different images counts once, and spreads are over a set's own pairs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairtune.trainers.images import pairs
from fairtune.trainers.images.lazy_torch import functional, torch
from fairtune.trainers.images.method import ImageMethod
from fairtune.trainers.images.methods.bases import OnUnitSphere

if TYPE_CHECKING:
    from torch import Tensor

    from fairtune.trainers.images.run import Batch

_TEMPERATURE = 0.1


class FairKL(OnUnitSphere):
    """Contrastive features, in which pairs that share a bias lie as far apart as pairs that don't.

    The head learns alongside, and its loss doesn't reach the features.
    """

    needs_bias_labels = True
    needs_negative_features = True

    fairkl_weight: float = ImageMethod.setting(
        0.5, ge=0, search={"low": 0.05, "high": 5, "log": True}
    )
    fairkl_contrast: float = ImageMethod.setting(
        0.03, gt=0, search={"low": 0.01, "high": 0.3, "log": True}
    )
    fairkl_margin: float = ImageMethod.setting(0.5, ge=0, search={"low": 0, "high": 1})

    def setup(self) -> None:
        self.bias = self.run.labels.joint_bias()

    def loss(self, batch: Batch) -> Tensor:
        cosines = batch.features @ batch.features.T
        classes, biases = pairs.Pairs.by(batch.labels), pairs.Pairs.by(self.bias[batch.rows])
        logits = self.run.network.head(batch.features.detach())
        return (
            self.fairkl_contrast * info_nce(cosines / _TEMPERATURE, classes, self.fairkl_margin)
            + self.fairkl_weight * penalty(cosines, classes, biases)
            + functional.cross_entropy(logits, batch.labels)
        )


def info_nce(similarity: Tensor, classes: pairs.Pairs, margin: float) -> Tensor:
    """ε-SupInfoNCE: each pair of one class competes with its anchor's pairs of two."""
    raised = similarity.exp()
    negatives = (raised * classes.different).sum(dim=1, keepdim=True)
    losses = ((similarity - margin).exp() + negatives).log() - similarity
    return pairs.mean_over(pairs.mean_over(losses, classes.same, 1), classes.same.any(dim=1))


def penalty(cosines: Tensor, classes: pairs.Pairs, biases: pairs.Pairs) -> Tensor:
    """How much the cosines' mean and spread depend on sharing a bias. Empty sets add nothing."""
    # By (same or different class, same or different bias, pair).
    masks = (torch.stack(classes)[:, None] & torch.stack(biases)).flatten(2)
    counts, weights = masks.sum(dim=2), masks.to(cosines.dtype)
    means = weights @ cosines.flatten() / counts.clamp_min(1)
    squares = weights @ cosines.flatten().square() / counts.clamp_min(1)
    spreads = (squares - means.square()).clamp_min(1e-8).sqrt()
    gaps = means.diff().square() + spreads.diff().square()
    return (gaps.flatten() * counts.all(dim=1)).sum() - means[0, 1] + means[1, 0]
