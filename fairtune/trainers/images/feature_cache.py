"""A frozen backbone's features of a split, computed once on each node and kept with its images."""

import hashlib
import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from fairtune.core.counts import Array
from fairtune.core.errors import InputError
from fairtune.data.images.cache import DECODER_VERSION, mapped
from fairtune.data.images.digests import cache_folder, note_use
from fairtune.trainers.images.frozen_backbone import backbone_digest, frozen_backbone
from fairtune.trainers.images.pixels import Pixels, images_at_once
from fairtune.trainers.protocol import Job
from fairtune.trainers.runtime import has_native_bfloat16

# Raise it when the same backbone would give other features.
_VERSION = 1
_IMAGES_A_PART = 512

_digests: dict[str, tuple[Array, str]] = {}
"""By split, the images in memory that were hashed last, and their hash."""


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
