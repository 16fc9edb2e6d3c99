"""Batches of a split's images, as the network sees them in training and in scoring."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fairtune.data.dataset import Dataset
from fairtune.trainers.badd.augment import augmented
from fairtune.trainers.badd.settings import Augmentation

_PIXELS_AT_ONCE = 256 * 64 * 64
_MOST_AT_ONCE = 256
_FEWEST_AT_ONCE = 32


def centre_crop(images: Tensor, size: int) -> Tensor:
    margin = (images.shape[1] - size) // 2
    return images[:, margin : margin + size, margin : margin + size]


class Pixels:
    """Images held in memory move to the device once; those in a cache are read as needed."""

    def __init__(self, data: Dataset, split: str, device: str) -> None:
        stored = data[split].x
        self.device = device
        self.size: int = data.preprocessing["size"]
        self._stored = (
            torch.tensor(stored, device=device)
            if isinstance(stored, np.ndarray)
            else np.asarray(stored)
        )

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return centre_crop(self._whole(rows), self.size)

    def for_training(self, augment: Augmentation, seed: int) -> Callable[[Tensor], Tensor]:
        if augment == "none":
            return self.__getitem__
        # A stream apart from the one that orders the batches.
        rng = np.random.default_rng([seed, 1])
        return lambda rows: augmented(self._whole(rows), self.size, augment, rng)

    @torch.no_grad()
    def for_all_rows(self, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """`compute` on every row number, a batch at a time."""
        rows = torch.arange(len(self), device=self.device)
        return torch.cat([compute(batch) for batch in rows.split(images_at_once(self.size))])

    def _whole(self, rows: Tensor) -> Tensor:
        if isinstance(self._stored, Tensor):
            return self._stored[rows]
        return torch.from_numpy(self._stored[rows.cpu().numpy()]).to(self.device)


def images_at_once(size: int) -> int:
    return min(_MOST_AT_ONCE, max(_FEWEST_AT_ONCE, _PIXELS_AT_ONCE // size**2))
