"""Figures that show whether a network still leans on the bias. None of them affects training."""

import torch
from torch import Tensor
from torch.nn import functional

from fairtune.data.dataset import Dataset
from fairtune.metrics import Metrics
from fairtune.model.images.networks import Network, images_at_once

_IMAGES_RECOLOURED = 1000


class LossByAlignment:
    """Mean cross-entropy over an epoch's bias-aligned rows, and over its conflicting ones."""

    def __init__(self, data: Dataset, device: str) -> None:
        # Without bias labels no row is on either side.
        self._sides = torch.zeros(len(data["train"].y), 2, device=device)
        if data.has_train_bias:
            side = torch.tensor(data.is_conflicting("train"), dtype=torch.int64, device=device)
            self._sides = functional.one_hot(side, 2).float()
        self._seen: list[tuple[Tensor, Tensor]] = []

    def note(self, losses: Tensor, rows: Tensor) -> None:
        """Take in one batch's losses."""
        self._seen.append((losses, rows))

    def end_epoch(self) -> Metrics:
        """The two means since the last call. A side that had no rows has none."""
        if not self._seen:
            return {"aligned_loss": None, "conflicting_loss": None}
        losses, rows = map(torch.cat, zip(*self._seen, strict=True))
        self._seen.clear()
        sums, sizes = (losses @ self._sides[rows]).tolist(), self._sides[rows].sum(dim=0).tolist()
        return {
            f"{side}_loss": total / size if size else None
            for side, total, size in zip(("aligned", "conflicting"), sums, sizes, strict=True)
        }


@torch.no_grad()
def feature_similarity(network: Network, data: Dataset, split: str, device: str) -> Metrics:
    """Mean cosine between the features of an image's recoloured copies: the paper's Table 4."""
    if data.recolour is None:
        return {}
    copies = torch.tensor(data.recolour(data[split], _IMAGES_RECOLOURED), device=device)
    batches = copies.flatten(0, 1).split(images_at_once(copies.shape[2]))
    features = torch.cat([network.features(batch) for batch in batches])
    unit = functional.normalize(features, dim=1).unflatten(0, copies.shape[:2])
    cosines = unit @ unit.mT
    others = ~torch.eye(copies.shape[1], dtype=torch.bool, device=device)
    return {"feature_similarity": float(cosines[:, others].mean())}
