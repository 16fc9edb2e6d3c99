"""A table's bytes, out of whatever compresses them, and the limit on how far they expand."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any
from zipfile import ZipFile

from fairtune.core.errors import InputError, match_name
from fairtune.core.spelling import spelled
from fairtune.data.table import endings
from fairtune.data.table.column import listed

MAX_LINE_BYTES = 10**7

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_BYTES_A_CELL = 4


@dataclass(frozen=True)
class TableFile:
    """A file that holds one table, or one workbook."""

    path: Path
    ending: str
    """That of the table's format, such as `.csv` for `people.csv.gz`."""
    open: Callable[[], IO[bytes]]
    max_bytes: float
    is_chosen: bool = False
    """Whether it was chosen by name from the several tables of an archive."""

    @classmethod
    def at(cls, path: Path, member: str | None, max_bytes: float) -> "TableFile":
        """The table at a path. `member` names one, should it be an archive of several."""
        ending = path.suffix.lower()
        if ending == ".zip":
            name, is_chosen = _table_in_zip(path, member)
            file = cls(path, _ending(name), partial(_open_member, path, name), max_bytes, is_chosen)
            with ZipFile(path) as archive:
                file.check_expansion(archive.getinfo(name).file_size)
            return file
        if endings.table_stem(path) is None:
            raise InputError(f"{path}: expected a file ending in {endings.IN_WORDS}")
        if ending in _DECOMPRESSORS:
            return cls(path, _ending(path.stem), partial(_DECOMPRESSORS[ending], path), max_bytes)
        return cls(path, ending, lambda: path.open("rb"), max_bytes)

    def check_expansion(self, size: int = 0, cells: int = 0) -> None:
        """Raise `InputError` if so many bytes, or cells, are more than a table may unpack to."""
        if size > self.max_bytes:
            raise self._over(
                f"unpacked, the table is over the limit of {self.max_bytes / 1e9:g} GB"
            )
        if cells > (most := self.max_bytes / _BYTES_A_CELL):
            raise self._over(f"the table is over the limit of {most:,.0f} cells")

    def check_lines(self) -> None:
        """Raise `InputError` for text that is too long, or has a line that is, in little memory."""
        for piece in self._pieces():
            if len(piece) == MAX_LINE_BYTES and b"\n" not in piece and b"\r" not in piece:
                raise InputError(
                    f"{self.path}: a line is over the limit of {MAX_LINE_BYTES / 1e6:g} MB; "
                    "a table has one row on each line"
                )

    def seekable(self) -> Path | IO[bytes]:
        """The table for a reader that jumps about in it: its path, or else its unpacked bytes."""
        if self.path.suffix.lower() == self.ending:
            return self.path
        # Measured first, so that what is too large never fills the memory.
        size = sum(map(len, self._pieces()))
        with self.open() as file:
            return io.BytesIO(file.read(size))

    @contextmanager
    def text(self, encoding: str) -> Iterator[IO[str]]:
        """Open it as text. Raises `InputError` where it isn't in that encoding."""
        try:
            with io.TextIOWrapper(self.open(), encoding) as file:
                yield file
        except UnicodeError:
            raise self.not_decodable(encoding) from None

    def not_decodable(self, encoding: str) -> InputError:
        """The error that names the first row that isn't text in that encoding."""
        row = 0
        with self.open() as file, suppress(UnicodeError):
            for line in file:
                row += 1
                if "\0" in line.decode(encoding):
                    break
        return InputError(
            f"{self.path}: row {row}: the file isn't {encoding.upper()} text; save it as UTF-8, or "
            f"name its encoding in {spelled('data.encoding')}, such as cp1252 (Windows) or utf-16"
        )

    def _pieces(self) -> Iterator[bytes]:
        size = 0
        with self.open() as file:
            while piece := file.read(MAX_LINE_BYTES):
                self.check_expansion(size := size + len(piece))
                yield piece

    def _over(self, limit: str) -> InputError:
        return InputError(f"{self.path}: {limit}; save a part of its rows or columns")


def _ending(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _open_member(path: Path, name: str) -> IO[bytes]:
    # The member keeps the archive's file open.
    with ZipFile(path) as archive:
        try:
            return archive.open(name)
        except RuntimeError:
            raise InputError(
                f"{path}: the archive has a password, or an unusual compression; unpack it first"
            ) from None


def _table_in_zip(path: Path, member: str | None) -> tuple[str, bool]:
    """The name of the archive's table, and whether `member` chose it."""
    with ZipFile(path) as archive:
        files = [each.filename for each in archive.infolist() if not each.is_dir()]
    litter = (".", "__MACOSX", "~$")
    files = [
        name for name in files if not any(p.startswith(litter) for p in PurePosixPath(name).parts)
    ]
    tables = [name for name in files if _ending(name) in endings.TABLES]
    if not tables:
        raise InputError(
            f"{path}: the archive holds no table, such as a .csv file; "
            f"it has {listed(files) or 'no files'}"
        )
    # Beside another table, these are its licence, its description or its metadata.
    likely = [name for name in tables if _ending(name) not in (".txt", ".json")] or tables
    if len(likely) == 1 and (member is None or _ending(likely[0]) == ".xlsx"):
        return likely[0], False
    if member is None:
        raise InputError(
            f"{path}: the archive holds several tables ({listed(likely)}); "
            f"unpack it, or name one in {spelled('data.sheet')}"
        )
    try:
        return match_name("table", member, tables), True
    except ValueError as error:
        raise InputError(f"{path}: {spelled('data.sheet')}: {error}") from None
