"""Checkpoints of packs in training, in a folder or a bucket that every node reaches."""

import hashlib
import re
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from pyarrow import ArrowException
from pyarrow.fs import FileSystem, LocalFileSystem

from fairtune.errors import InputError, cause
from fairtune.trainers.protocol import Checkpoint

_MIN_SECONDS_BETWEEN_SAVES = 3.0
_MAX_SHARE_OF_TIME_SAVING = 0.02
_DIGEST_BYTES = 32
_MARKER = "reachable"


def checked_storage(given: str | Path) -> str:
    """An absolute path, or an S3 URI. Messages leave the URI out: it may hold a key."""
    text = str(given).strip()
    if re.match(r"s3://\w", text, re.IGNORECASE):
        return f"s{text[1:]}"
    path = re.sub(r"^file://(?=/)", "", text)
    # A colon before the first slash is a mistyped URI, or another machine's folder.
    if path and ":" not in path.partition("/")[0]:
        with suppress(RuntimeError):
            return str(Path(path).expanduser().absolute())
    raise InputError("--storage: expected a folder that every node has, or s3://BUCKET/PREFIX")


@dataclass(frozen=True, repr=False)
class Storage:
    """One sweep's checkpoints."""

    root: str
    folder: str

    def __reduce__(self) -> tuple[type["Storage"], tuple[str, str]]:
        # Each node finds its own credentials.
        return Storage, (self.root, self.folder)

    def prepare(self) -> None:
        try:
            self.write(_MARKER, b"")
        except (OSError, ArrowException) as error:
            raise InputError(f"--storage: can't be written: {self.describe(error)}") from None

    def check(self) -> None:
        """On a node, after the driver's `prepare`."""
        if self.read(_MARKER) is None:
            raise InputError("--storage is not shared with it: a file written there isn't seen")
        self.prepare()

    def read(self, name: str) -> bytes | None:
        """None for a file that is missing, or that a crash has left damaged."""
        files, path = self._place
        try:
            with files.open_input_stream(f"{path}/{name}") as file:
                digest, content = file.read(_DIGEST_BYTES), bytes(file.read())
        except FileNotFoundError:
            return None
        return content if hashlib.sha256(content).digest() == digest else None

    def write(self, name: str, content: bytes) -> None:
        files, path = self._place
        unfinished = f"{name}.{uuid.uuid4().hex}"
        files.create_dir(path)
        try:
            with files.open_output_stream(f"{path}/{unfinished}") as file:
                file.write(hashlib.sha256(content).digest())
                file.write(content)
            files.move(f"{path}/{unfinished}", f"{path}/{name}")
        except OSError:
            self.delete([unfinished])
            raise

    def delete(self, names: Iterable[str]) -> None:
        files, path = self._place
        for name in names:
            with suppress(OSError):
                files.delete_file(f"{path}/{name}")

    def clear(self) -> None:
        files, path = self._place
        with suppress(OSError):
            files.delete_dir(path)

    def describe(self, error: Exception) -> str:
        """Without the URI, or the key in it."""
        problem = cause(error).replace(self.root, "its URI") if "://" in self.root else cause(error)
        secret = urlsplit(self.root).password
        return problem.replace(secret, "***") if secret else problem

    @cached_property
    def _place(self) -> tuple[FileSystem, str]:
        is_uri = "://" in self.root
        files, path = FileSystem.from_uri(self.root) if is_uri else (LocalFileSystem(), self.root)
        return files, f"{path.rstrip('/')}/{self.folder}"


class StoredCheckpoint(Checkpoint):
    """Storage that fails costs the checkpoint, not the run."""

    def __init__(self, storage: Storage, name: str) -> None:
        self._storage = storage
        self._name = name
        self._due = time.monotonic() + _MIN_SECONDS_BETWEEN_SAVES
        self.exists = False
        self.problem: str | None = None

    def load(self) -> bytes | None:
        try:
            state = self._storage.read(self._name)
        except OSError as error:
            self.problem = self._storage.describe(error)
            return None
        self.exists |= state is not None
        return state

    def offer(self, state: Callable[[], bytes]) -> None:
        if (started := time.monotonic()) < self._due:
            return
        content = state()
        try:
            self._storage.write(self._name, content)
            self.exists = True
        except OSError as error:
            self.problem = self._storage.describe(error)
        pause = (time.monotonic() - started) / _MAX_SHARE_OF_TIME_SAVING
        self._due = time.monotonic() + max(_MIN_SECONDS_BETWEEN_SAVES, pause)
