"""Digests of image files' contents, remembered for as long as the files look unchanged."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_dir

from fairtune.core.counts import Array
from fairtune.core.errors import InputError

MAX_IMAGES = 2_000_000
MAX_IMAGE_BYTES = 200 * 10**6


def cache_folder() -> Path:
    """Each node has its own."""
    given = os.environ.get("FAIRTUNE_CACHE")
    return Path(given).expanduser() if given else Path(user_cache_dir("fairtune"), "images")


def source_note(contents: str) -> Path:
    """The file that tells `fairtune cache` where the images with this hash came from."""
    return cache_folder() / f"{contents}.source"


def note_use(entry: Path, contents: str, files: Sequence[str]) -> None:
    """Record when a cache entry was last used, and its images' folder, where that is possible."""
    with suppress(OSError, ValueError):
        os.utime(entry)
        if not (note := source_note(contents)).exists():
            folders = {os.path.dirname(file) for file in files}  # noqa: PTH120
            note.write_bytes(os.fsencode(os.path.commonpath(folders)))


def digest_of(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def read_image_file(file: str | Path) -> bytes:
    try:
        if Path(file).stat().st_size > MAX_IMAGE_BYTES:
            raise InputError(f"{file}: the image is over the limit of 200 MB")
        return Path(file).read_bytes()
    except OSError as error:
        raise InputError(f"{file}: can't be read: {error.strerror}") from None


def digests_of(files: Sequence[str]) -> Array:
    remembered = cache_folder() / f"{_signature(files)}.digests"
    with suppress(OSError, ValueError):
        known = np.fromfile(remembered, np.uint64).reshape(len(files))
        note_use(remembered, remembered.stem, files)
        return known
    digests = np.array([digest_of(read_image_file(file)) for file in files], np.uint64)
    with suppress(OSError):
        remembered.parent.mkdir(parents=True, exist_ok=True)
        digests.tofile(remembered)
        note_use(remembered, remembered.stem, files)
    return digests


def _signature(files: Sequence[str]) -> str:
    if len(files) > MAX_IMAGES:
        raise InputError(f"{len(files):,} images are over the limit of {MAX_IMAGES:,}")
    digest, missing = hashlib.sha256(), []
    for file in files:
        try:
            facts = os.stat(file)  # noqa: PTH116
            digest.update(
                repr((file, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)).encode()
            )
        except (OSError, ValueError):
            missing.append(file)
    if missing:
        more = f" (and {len(missing) - 1:,} more)" if len(missing) > 1 else ""
        raise InputError(f"{missing[0]}{more}: no such image file")
    return digest.hexdigest()[:32]
