"""A frozen run's backbone, which its stored model names and its exported model holds."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from fairtune.core.errors import InputError
from fairtune.data.settings import file_hash
from fairtune.trainers.images.building import (
    blank_network,
    on_device,
    starting_file,
    starting_network,
)
from fairtune.trainers.images.common_settings import CommonSettings
from fairtune.trainers.images.frozen import BACKBONE_PREFIX
from fairtune.trainers.images.network import Network, load_weights, weights_of
from fairtune.trainers.protocol import Weights

DIGEST_KEY = "backbone_digest"
"""In a model's metadata, tells which weights its backbone had."""


def backbone_digest(settings: CommonSettings) -> str:
    """A hash of the backbone's file of weights, if it has one."""
    path = starting_file(settings.backbone_alone())
    return file_hash(path, is_limited=False)[:16] if path else "untrained"


@lru_cache(maxsize=1)
def _built(settings: CommonSettings, size: int, device: str) -> Network:
    # One seed for all runs, so that an untrained backbone's features are shared too.
    network = starting_network(settings, size, classes=1, seed=0)
    return on_device(network, device).eval().requires_grad_(False)


def frozen_backbone(settings: CommonSettings, size: int, device: str) -> Network:
    """The backbone with its weights, ready to give features."""
    return _built(settings.backbone_alone(), size, device)


def backbone_of_model(weights: Weights, about: Mapping[str, Any]) -> Network:
    """The backbone of a stored model, or of an exported one, which needs no other file."""
    stored = about["settings"]
    keys = stored.keys() & CommonSettings.model_fields.keys()
    settings = CommonSettings.model_validate({key: stored[key] for key in keys})
    size = about["preprocessing"]["size"]
    if held := {
        name.removeprefix(BACKBONE_PREFIX): array
        for name, array in weights.items()
        if name.startswith(BACKBONE_PREFIX)
    }:
        load_weights(network := blank_network(settings.backbone_alone(), size, classes=1), held)
        return on_device(network, "cpu").eval()
    try:
        digest = backbone_digest(settings)
    except InputError as error:
        raise InputError(
            f"this model is a head that needs its frozen backbone's weights: {error}. If that file "
            "has moved, name its new place in the sweep file and run the sweep again"
        ) from None
    if digest != about[DIGEST_KEY]:
        raise InputError(
            f"the weights of {settings.backbone} on this machine aren't those that this model's "
            "head was trained on; run the sweep again under a new --name"
        )
    return frozen_backbone(settings, size, "cpu")


def with_backbone(weights: Weights, about: Mapping[str, Any]) -> Weights:
    """A stored model's weights, with those of the frozen backbone that it only names."""
    if not about["settings"].get("freeze"):
        return weights
    held = weights_of(backbone_of_model(weights, about))
    return weights | {BACKBONE_PREFIX + name: array for name, array in held.items()}
