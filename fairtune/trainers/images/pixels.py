"""Batches of a split's images, as the network sees them in training and in scoring."""

from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from torch import Tensor

from fairtune.data.dataset import Dataset
from fairtune.model.images.networks import centre_crop, images_at_once
from fairtune.trainers.images.augment import augmented
from fairtune.trainers.images.common_settings import Augmentation
from fairtune.trainers.images.placing import resident, sent
from fairtune.trainers.images.progress import State

OfBatch = Callable[[Tensor, Tensor], Tensor]
"""A function of a batch's row numbers and its images, both on the device."""


class Pixels:
    """A split's images, without augmentation.

    Row numbers are given on the CPU, where images that a GPU can't hold are looked up.
    """

    def __init__(self, data: Dataset, split: str, device: str) -> None:
        self.device = device
        self.size: int = data.preprocessing["size"]
        self._stored = np.asarray(data[split].x)
        self._resident = resident(split, data[split].x, device)

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return centre_crop(self.whole(rows), self.size)

    @torch.no_grad()
    def for_all_rows(self, compute: OfBatch) -> Tensor:
        """Apply `compute` to the whole split in batches, without gradients."""
        found, step = None, images_at_once(self.size)
        for index, rows in enumerate(torch.arange(len(self)).split(step)):
            part = compute(sent(rows, self.device), self[rows])
            # Filled in place, since joining the parts would hold them twice.
            found = part.new_empty(len(self), *part.shape[1:]) if found is None else found
            found[index * step :][:step] = part
        return cast(Tensor, found)

    def whole(self, rows: Tensor) -> Tensor:
        """The images as stored, before any crop."""
        if self._resident is not None:
            return self._resident[sent(rows, self.device)]
        return sent(torch.from_numpy(self._stored[rows.numpy()]), self.device)


class TrainingImages:
    """From a batch's row numbers to its augmented images."""

    def __init__(self, pixels: Pixels, augment: Augmentation, seed: int) -> None:
        self._pixels, self._augment = pixels, augment
        # A stream apart from the one that orders the batches.
        self._rng = np.random.default_rng([seed, 1])

    def __call__(self, rows: Tensor) -> Tensor:
        if self._augment == "none":
            return self._pixels[rows]
        return self.views_of(self._pixels.whole(rows))

    def views_of(self, whole: Tensor) -> Tensor:
        """Images as they are stored, cropped and augmented."""
        if self._augment == "none":
            return centre_crop(whole, self._pixels.size)
        return augmented(whole, self._pixels.size, self._augment, self._rng)

    def state_dict(self) -> State:
        return dict(self._rng.bit_generator.state)

    def load_state_dict(self, state: State) -> None:
        self._rng.bit_generator.state = state
