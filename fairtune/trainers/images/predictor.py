"""A stored model, applied to image files as they were prepared for training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairtune.core.counts import Array
from fairtune.core.errors import InputError
from fairtune.core.plugins.code import names_code
from fairtune.data.images.decode import decoded
from fairtune.data.images.digests import read_image_file
from fairtune.trainers.images.building import on_device
from fairtune.trainers.images.common_settings import CommonSettings
from fairtune.trainers.images.frozen import BACKBONE_PREFIX, WithBackbone
from fairtune.trainers.images.frozen_backbone import backbone_of_model
from fairtune.trainers.images.method import ImageMethod
from fairtune.trainers.images.network import load_weights
from fairtune.trainers.images.pixels import centre_crop, images_at_once
from fairtune.trainers.images.settings import BaddSettings
from fairtune.trainers.protocol import Weights


class ImagePredictor:
    """A stored image model, rebuilt from its weights and their metadata alone."""

    def __init__(self, weights: Weights, about: Mapping[str, Any]) -> None:
        method = _method_at_inference(about["settings"])
        if not method.is_deployable():
            raise InputError("this model needs the bias as an input, so it can't predict alone")
        self.classes = tuple(about["classes"])
        self._size: int = about["preprocessing"]["size"]
        self._stored_size: int = about["preprocessing"].get("stored_size", self._size)
        self._network = on_device(method.build_network(self._size, len(self.classes)), "cpu")
        own = {k: v for k, v in weights.items() if not k.startswith(BACKBONE_PREFIX)}
        load_weights(self._network.eval(), own)
        if method.settings.freeze:
            self._network = WithBackbone(backbone_of_model(weights, about), self._network)

    @torch.no_grad()
    def probabilities(self, images: Sequence[Path | bytes]) -> Array:
        """Predict each class's chance, by (image, class). An image is a file, or its contents."""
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


def _method_at_inference(stored: Mapping[str, Any]) -> ImageMethod:
    """The stored run's method. One from a user's file leaves the plain network, as vanilla does."""
    name = "vanilla" if names_code(stored["method"]) else stored["method"]
    if name not in BaddSettings.methods:
        raise InputError(f"this model's method, {name}, needs a newer fairtune")
    keys = {*CommonSettings.model_fields, *BaddSettings.methods[name].settings.model_fields}
    settings = {key: stored[key] for key in stored.keys() & keys} | {"method": name}
    method: ImageMethod = BaddSettings.model_validate(settings).new_method()
    return method
