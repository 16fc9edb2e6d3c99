"""Checkpoints of packs in training, in a folder or a bucket that every node reaches."""

import hashlib
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from pyarrow import ArrowException
from pyarrow.fs import FileSystem, LocalFileSystem

from fairtune.core.errors import InputError, cause
from fairtune.trainers.protocol import Checkpoint

_MIN_SECONDS_BETWEEN_SAVES = 3.0
_MAX_SHARE_OF_TIME_SAVING = 0.02
_SECONDS_FOR_LAST_DELETIONS = 2.0
_DIGEST_BYTES = 32
_MARKER = "reachable"


def checked_storage(given: str | Path) -> str:
    """Read `--storage` as an absolute path or an S3 URI. Errors omit it: it may hold a key."""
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
    """The folder of one sweep's checkpoints, on a file system or in a bucket."""

    root: str
    folder: str

    def __reduce__(self) -> tuple[type["Storage"], tuple[str, str]]:
        # Each node finds its own credentials.
        return Storage, (self.root, self.folder)

    def prepare(self) -> None:
        """Write a marker for `check` to find. Raises `InputError` if that fails."""
        try:
            self.write(_MARKER, b"")
        except (OSError, ArrowException) as error:
            raise InputError(f"--storage: can't be written: {self.describe(error)}") from None

    def check(self) -> None:
        """Make sure that this node sees the driver's marker, and can write too."""
        if self.read(_MARKER) is None:
            raise InputError("--storage is not shared with it: a file written there isn't seen")
        self.prepare()

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if it is missing or a crash has left it damaged."""
        files, path = self._place
        try:
            with files.open_input_stream(f"{path}/{name}") as file:
                digest, content = file.read(_DIGEST_BYTES), bytes(file.read())
        except FileNotFoundError:
            return None
        return content if hashlib.sha256(content).digest() == digest else None

    def write(self, name: str, content: bytes) -> None:
        """Replace a file at once, with a checksum before its content."""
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
        """Delete these files, as far as the store allows."""
        files, path = self._place
        for name in names:
            with suppress(OSError):
                files.delete_file(f"{path}/{name}")

    def clear(self) -> None:
        """Delete the whole folder, as far as the store allows."""
        files, path = self._place
        with suppress(OSError):
            files.delete_dir(path)

    def describe(self, error: Exception) -> str:
        """An error of the store's in one line, without the URI or the key in it."""
        problem = cause(error).replace(self.root, "its URI") if "://" in self.root else cause(error)
        secret = urlsplit(self.root).password
        return problem.replace(secret, "***") if secret else problem

    @cached_property
    def _place(self) -> tuple[FileSystem, str]:
        is_uri = "://" in self.root
        files, path = FileSystem.from_uri(self.root) if is_uri else (LocalFileSystem(), self.root)
        return files, f"{path.rstrip('/')}/{self.folder}"


@contextmanager
def deleting_in_background(storage: Storage | None) -> Iterator[Callable[[str], object]]:
    """Yield a function that deletes a checkpoint without waiting for the store.

    Its thread ends with the block: one still inside PyArrow could abort Python's exit. A slow
    store is waited for until its current request ends, and the other checkpoints stay.
    """
    if storage is None:
        yield lambda name: None
        return
    thread = ThreadPoolExecutor(1, "fairtune-checkpoints")
    try:
        yield lambda name: thread.submit(storage.delete, [name])
    finally:
        try:
            wait([thread.submit(lambda: None)], _SECONDS_FOR_LAST_DELETIONS)
        finally:
            thread.shutdown(cancel_futures=True)


class StoredCheckpoint(Checkpoint):
    """One pack's checkpoint in a `Storage`. A failing store costs the checkpoint, not the run."""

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
        self._save(state())
        pause = (time.monotonic() - started) / _MAX_SHARE_OF_TIME_SAVING
        self._due = time.monotonic() + max(_MIN_SECONDS_BETWEEN_SAVES, pause)

    def _save(self, content: bytes) -> None:
        try:
            self._storage.write(self._name, content)
            self.exists = True
        except OSError as error:
            self.problem = self._storage.describe(error)


class StoredStart(StoredCheckpoint):
    """The state at the end of a start that runs share. It is offered once, so no save waits."""

    def __init__(self, storage: Storage, name: str, is_wanted: bool) -> None:
        super().__init__(storage, name)
        self._is_wanted = is_wanted

    def offer(self, state: Callable[[], bytes]) -> None:
        if self._is_wanted:
            self._save(state())
