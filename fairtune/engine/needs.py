"""What a node must have to train a sweep's runs, and checking it there."""

import hashlib
import importlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from fairtune.data.dataset import Dataset
from fairtune.data.images.cache import CachedImages
from fairtune.errors import FairtuneError, cause
from fairtune.spec.runs import RunSpec
from fairtune.store.checkpoints import Storage

PACKAGE = Path(__file__).parents[1]
_MOST_IMAGE_BYTES_SENT = 10**9


@dataclass(frozen=True)
class Needs:
    """What a node is checked against."""

    runs: Sequence[tuple[RunSpec, Dataset]]
    """Typical runs, with their data's description but no split."""
    images: Sequence[CachedImages]
    """Those too large to send."""
    storage: Storage | None
    code: str


def needs_of(runs: Iterable[tuple[RunSpec, Dataset]], storage: Storage | None) -> Needs:
    """What a node must have to train runs like these."""
    outlines = []
    images: dict[Path, CachedImages] = {}
    for run, data in runs:
        outlines.append((run, replace(data, splits={}, recolour=None)))
        if not _can_be_sent(data):
            images |= {each.path: each for each in _image_files(data).values()}
    return Needs(outlines, list(images.values()), storage, _code_digest())


def as_sent(data: Dataset) -> Dataset:
    """The data as it goes to other nodes: pixels in place of image files, unless too many."""
    names = _image_files(data) if _can_be_sent(data) else ()
    splits = {name: replace(data[name], x=np.asarray(data[name].x)) for name in names}
    return replace(data, splits={**data.splits, **splits})


def _image_files(data: Dataset) -> dict[str, CachedImages]:
    held: dict[str, object] = {name: split.x for name, split in data.splits.items()}
    return {name: x for name, x in held.items() if isinstance(x, CachedImages)}


def _can_be_sent(data: Dataset) -> bool:
    size = sum(math.prod(each.shape) for each in _image_files(data).values())
    return size <= _MOST_IMAGE_BYTES_SENT


@cache
def _code_digest() -> str:
    sources = sorted(PACKAGE.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def lack_of_this_node(needs: Needs) -> str | None:
    """Why the node that calls this can't train the sweep, or None if it can."""
    if needs.code != _code_digest():
        return (
            "it runs another fairtune than the driver does; "
            'give `ray.init` runtime_env={"py_modules": [fairtune]}'
        )
    try:
        if needs.storage:
            needs.storage.check()
        for images in needs.images:
            images.ensure()
        for run, data in needs.runs:
            if run.trainer.module:
                importlib.import_module(run.trainer.module)
            run.params.check_on(data)
    except Exception as error:
        return str(error) if isinstance(error, FairtuneError) else cause(error)
    return None
