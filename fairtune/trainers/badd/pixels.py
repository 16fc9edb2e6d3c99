"""Batches of a split's images, as the network sees them in training and in scoring."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fairtune.data.dataset import Dataset
from fairtune.trainers.badd.augment import augmented
from fairtune.trainers.badd.progress import State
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
        return centre_crop(self.whole(rows), self.size)

    @torch.no_grad()
    def for_all_rows(self, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """`compute` on every row number, a batch at a time."""
        rows = torch.arange(len(self), device=self.device)
        return torch.cat([compute(batch) for batch in rows.split(images_at_once(self.size))])

    def whole(self, rows: Tensor) -> Tensor:
        if isinstance(self._stored, Tensor):
            return self._stored[rows]
        return torch.from_numpy(self._stored[rows.cpu().numpy()]).to(self.device)


class TrainingImages:
    """From a batch's row numbers to its augmented images."""

    def __init__(self, pixels: Pixels, augment: Augmentation, seed: int) -> None:
        self._pixels, self._augment = pixels, augment
        # A stream apart from the one that orders the batches.
        self._rng = np.random.default_rng([seed, 1])

    def __call__(self, rows: Tensor) -> Tensor:
        if self._augment == "none":
            return self._pixels[rows]
        return augmented(self._pixels.whole(rows), self._pixels.size, self._augment, self._rng)

    def state_dict(self) -> State:
        return dict(self._rng.bit_generator.state)

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state


def images_at_once(size: int) -> int:
    return min(_MOST_AT_ONCE, max(_FEWEST_AT_ONCE, _PIXELS_AT_ONCE // size**2))
