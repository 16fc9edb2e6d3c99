"""A frozen run's backbone, which its stored model only names, and its cached features."""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from fairtune.core.counts import Array
from fairtune.core.errors import InputError
from fairtune.core.tensors import Weights
from fairtune.data.images.cache import DECODER_VERSION, mapped
from fairtune.data.images.digests import cache_folder, note_use
from fairtune.data.settings import file_hash
from fairtune.model.images.networks import (
    Network,
    images_at_once,
    on_device,
    weights_of,
)
from fairtune.model.images.predictor import BACKBONE_PREFIX, ImagePredictor
from fairtune.trainers.images.building import starting_file, starting_network
from fairtune.trainers.images.common_settings import CommonSettings
from fairtune.trainers.images.pixels import Pixels
from fairtune.trainers.protocol import Job
from fairtune.trainers.runtime import has_native_bfloat16

DIGEST_KEY = "backbone_digest"
"""In a model's metadata, tells which weights its backbone had."""
# Raise it when the same backbone would give other features.
_VERSION = 1
_IMAGES_A_PART = 512

_digests: dict[str, tuple[Array, str]] = {}
"""By split, the images in memory that were hashed last, and their hash."""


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


def with_backbone(weights: Weights, about: Mapping[str, Any]) -> Weights:
    """A stored model's weights, with those of the frozen backbone that it only names."""
    if not about["network"]["frozen"]:
        return weights
    keys = about["settings"].keys() & CommonSettings.model_fields.keys()
    settings = CommonSettings.model_validate({key: about["settings"][key] for key in keys})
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
    held = weights_of(frozen_backbone(settings, about["preprocessing"]["size"], "cpu"))
    return weights | {BACKBONE_PREFIX + name: array for name, array in held.items()}


def load(weights: Weights, about: Mapping[str, Any]) -> ImagePredictor:
    """The predictor of a model as its sweep stores it, frozen or not."""
    return ImagePredictor(with_backbone(weights, about), about)


class Features(Pixels):
    """A split as a frozen run sees it: each image is its features."""

    def __init__(self, job: Job[Any], split: str) -> None:
        self.device, self.size = job.device, job.data.preprocessing["size"]
        self._stored, self._resident = _features(job, split), None

    def __getitem__(self, rows: Tensor) -> Tensor:
        return self.whole(rows)


def inputs_of(job: Job[Any], split: str) -> Pixels:
    """What the job's networks take of a split: its images, or their features."""
    return Features(job, split) if job.settings[0].freeze else Pixels(job.data, split, job.device)


def _features(job: Job[Any], split: str) -> Array:
    settings, images, size = job.settings[0], job.data[split].x, job.data.preprocessing["size"]
    # Held-out features stay float32, so that an exported model gives the very scores measured.
    is_mixed = split == "train" and settings.wants_mixed_precision(job.device)
    is_mixed = is_mixed and has_native_bfloat16(job.device)
    alone = settings.backbone_alone()
    key = [_VERSION, DECODER_VERSION, alone.width, backbone_digest(settings), size, is_mixed]
    name = f"{alone.backbone}-{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:12]}"
    contents = _contents(split, images)
    path = cache_folder() / f"{contents}-{images.shape[1]}-{name}.features"

    @torch.no_grad()
    def compute(rows: Tensor) -> Array:
        backbone = frozen_backbone(settings, size, job.device)
        pixels = Pixels(job.data, split, job.device)
        with torch.autocast(job.device, torch.bfloat16, enabled=is_mixed):
            found = [backbone.features(pixels[each]) for each in rows.split(images_at_once(size))]
        return torch.cat(found).float().cpu().numpy()

    try:
        if not path.exists():
            _fill(path, len(images), compute)
        with FileLock(path.with_suffix(".lock")):
            note_use(path, contents, getattr(images, "files", ()))
            numbers = path.stat().st_size // np.float32().itemsize
            return np.asarray(mapped(path, np.float32, (len(images), numbers // len(images))))
    except OSError as error:
        raise InputError(
            f"{path.parent}: can't hold the backbone's features ({error.strerror}); "
            "name another folder in FAIRTUNE_CACHE"
        ) from None


def _contents(split: str, images: Any) -> str:
    if not isinstance(images, np.ndarray):
        return str(images.contents)
    if split not in _digests or _digests[split][0] is not images:
        _digests[split] = images, hashlib.sha256(np.ascontiguousarray(images).data).hexdigest()[:32]
    return _digests[split][1]


def _fill(path: Path, count: int, compute: Callable[[Tensor], Array]) -> None:
    """Write the file part by part, so that workers share the work and a break loses little."""
    folder = path.with_suffix(".parts")
    parts = {
        folder / str(index): rows
        for index, rows in enumerate(torch.arange(count).split(_IMAGES_A_PART))
    }
    # First the parts that nobody has taken; then those that others hold, in case they die.
    for waits in (False, True):
        for part, rows in parts.items():
            lock = FileLock(part.with_suffix(".lock"), blocking=waits)
            # Another worker may finish, and remove the folder, at any moment.
            with suppress(Timeout, FileNotFoundError, FileExistsError), lock:
                # In this order, since the parts go only once the whole is there.
                if not part.exists() and not path.exists():
                    compute(rows).tofile(unfinished := part.with_suffix(".tmp"))
                    unfinished.replace(part)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with (whole := folder / "whole.tmp").open("wb") as file:
                file.writelines(part.read_bytes() for part in parts)
            whole.replace(path)
        shutil.rmtree(folder, ignore_errors=True)
