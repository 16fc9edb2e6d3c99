"""LLE's last layer."""

from torch import Tensor, nn


class HeadEnsemble(nn.Module):
    """A linear head for each kind of image, weighted by the kind that an image seems to be."""

    def __init__(self, features: int, classes: int, kinds: int) -> None:
        super().__init__()
        self.heads = nn.Linear(features, kinds * classes)
        self.kind = nn.Linear(features, kinds)

    def each(self, features: Tensor) -> Tensor:
        """Every head's logits, as (image, kind, class)."""
        logits: Tensor = self.heads(features)
        return logits.view(len(features), self.kind.out_features, -1)

    def forward(self, features: Tensor) -> Tensor:
        weights: Tensor = self.kind(features).softmax(dim=1)
        return (weights[:, :, None] * self.each(features)).sum(dim=1)
