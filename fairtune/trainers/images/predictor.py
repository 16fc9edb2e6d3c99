"""A stored model, applied to image files as they were prepared for training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairtune.counts import Array
from fairtune.data.images.decode import decoded
from fairtune.data.images.digests import read_image_file
from fairtune.errors import InputError
from fairtune.trainers.images.building import blank_network, on_device
from fairtune.trainers.images.network import load_weights
from fairtune.trainers.images.pixels import centre_crop, images_at_once
from fairtune.trainers.images.settings import BaddSettings
from fairtune.trainers.protocol import Weights


class ImagePredictor:
    def __init__(self, weights: Weights, about: Mapping[str, Any]) -> None:
        stored = about["settings"]
        settings = BaddSettings(
            **{key: stored[key] for key in stored.keys() & BaddSettings.model_fields}
        )
        if not settings.is_deployable():
            raise InputError("this model needs the bias as an input, so it can't predict alone")
        self.classes = tuple(about["classes"])
        self._size: int = about["preprocessing"]["size"]
        self._stored_size: int = about["preprocessing"].get("stored_size", self._size)
        self._network = on_device(blank_network(settings, self._size, len(self.classes)), "cpu")
        load_weights(self._network.eval(), weights)

    @torch.no_grad()
    def probabilities(self, images: Sequence[Path | bytes]) -> Array:
        """By (image, class). An image is a file, or a file's contents."""
        found, step = [torch.empty(0, len(self.classes))], images_at_once(self._size)
        for start in range(0, len(images), step):
            batch = [self._pixels(images, index) for index in range(len(images))[start:][:step]]
            logits = self._network(centre_crop(torch.tensor(np.array(batch)), self._size))
            found.append(logits.softmax(dim=1))
        return torch.cat(found).numpy()

    def _pixels(self, images: Sequence[Path | bytes], index: int) -> Array:
        if isinstance(image := images[index], bytes):
            return decoded(image, self._stored_size, f"image {index + 1}")
        return decoded(read_image_file(image), self._stored_size, str(image))
