"""What a node must have to train a sweep's runs, and checking it there."""

import hashlib
import importlib
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from fairtune.core.counts import Array
from fairtune.core.errors import FairtuneError, cause
from fairtune.core.files import write_durably
from fairtune.data.dataset import Dataset
from fairtune.data.images.cache import CachedImages
from fairtune.spec.model import StudySpec
from fairtune.spec.runs import RunSpec, telling_runs
from fairtune.store.checkpoints import Storage
from fairtune.trainers.node_copies import copy_path
from fairtune.trainers.protocol import TrainerSettings

PACKAGE = Path(__file__).parents[2]
_MOST_IMAGE_BYTES_SENT = 10**9
_LARGEST_FILE_SENT = 2 * 10**9


@dataclass(frozen=True)
class Needs:
    """What a node is checked against."""

    runs: Sequence[tuple[RunSpec, Dataset]]
    """Typical runs, with their data's description but no split."""
    images: Sequence[CachedImages]
    """Those too large to send."""
    storage: Storage | None
    code: str
    files: Mapping[str, tuple[Path, Array]]
    """Files of weights by their `node_copies` name: the driver's path, and the contents."""


def needs_of(
    runs: Iterable[tuple[RunSpec, Dataset]],
    storage: Storage | None,
    studies: Iterable[StudySpec] = (),
) -> Needs:
    """What a node must have to train runs like these, and the studies' files of weights."""
    outlines = []
    images: dict[Path, CachedImages] = {}
    for run, data in runs:
        outlines.append((run, replace(data, splits={}, recolour=None)))
        if not _can_be_sent(data):
            images |= {each.path: each for each in _image_files(data).values()}
    files: dict[str, Path] = {}
    for study in studies:
        if study.record.settings.files_for_nodes is not TrainerSettings.files_for_nodes:
            for run in telling_runs(study):
                files |= run.params.files_for_nodes()
    sent = {
        name: (path, np.fromfile(path, np.uint8))
        for name, path in files.items()
        if path.stat().st_size <= _LARGEST_FILE_SENT
    }
    return Needs(outlines, list(images.values()), storage, _code_digest(), sent)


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
    sources = sorted(PACKAGE.rglob("[!.]*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _holds(path: Path, contents: Array) -> bool:
    return os.access(path, os.R_OK) and np.array_equal(np.fromfile(path, np.uint8), contents)


def lack_of_this_node(needs: Needs) -> str | None:
    """Give the node that calls this its files, and say why it can't train the sweep, if so."""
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
        for name, (path, contents) in needs.files.items():
            if not (_holds(path, contents) or _holds(copy_path(name), contents)):
                write_durably(copy_path(name), contents.tobytes())
        for run, data in needs.runs:
            if run.trainer.module:
                importlib.import_module(run.trainer.module)
            run.params.check_on(data)
    except Exception as error:
        return str(error) if isinstance(error, FairtuneError) else cause(error)
    return None
