"""Finding the image files that a table, a folder or a path names."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fairtune.core.errors import InputError
from fairtune.data.table.columns.cells import Column
from fairtune.data.table.read.reader import read_table

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif"),
    *(".tif", ".tiff", ".ppm", ".pgm", ".avif"),
)


def images_in(folder: Path, pattern: str = "**/*") -> list[Path]:
    """Hidden files are left out: macOS writes a `._` twin beside each image."""
    return sorted(
        path
        for path in folder.glob(pattern)
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def named_files(column: Column, root: Path) -> list[str]:
    """Each row's file. A table made on Windows has backslashes, and letter case as it pleases."""
    column.refuse(column.by_row(column.texts == ""), "names no image file")

    @cache
    def by_folded_name(folder: Path) -> dict[str, list[Path]]:
        entries = defaultdict(list)
        with suppress(OSError, ValueError):
            for entry in folder.iterdir():
                entries[_folded(entry.name)].append(entry)
        return entries

    def respelt(path: Path) -> Path:
        if os.path.exists(path) or path == path.parent:  # noqa: PTH110
            return path
        fitting = by_folded_name(respelt(path.parent)).get(_folded(path.name), [])
        return fitting[0] if len(fitting) == 1 else path

    paths = [str(respelt(root / text.replace("\\", "/"))) for text in column.texts]
    is_file = np.array([os.path.isfile(path) for path in paths])  # noqa: PTH113
    column.refuse(~column.by_row(is_file), f"is no file under {root}")
    return [paths[code] for code in column.codes]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def listed_images(path: Path, about: Mapping[str, Any]) -> list[Path]:
    """What to predict for: a folder's images, one image, or those that a table lists."""
    if path.is_dir():
        if not (found := images_in(path)):
            raise InputError(f"{path}: holds no image file")
        return found
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return [path]
    name = about["preprocessing"].get("file", "file")
    table = read_table(path, [("the images' files", name)], is_read=lambda key: True, can_set=False)
    return list(map(Path, named_files(table[name], path.parent)))
