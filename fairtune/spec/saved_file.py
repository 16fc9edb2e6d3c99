"""Saving the sweep file that a command stands for, without losing a file of the user's."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from fairtune.core.errors import InputError
from fairtune.spec.yaml_text import as_yaml, read_yaml


@dataclass(frozen=True)
class SavedFile:
    """Where a sweep file goes, and its text."""

    path: Path
    text: str | None
    """None if the file there has the same keys already."""

    @classmethod
    def of(cls, document: Mapping[str, Any], name: str) -> "SavedFile":
        """`NAME.yaml` in the working folder; or if that is a user's, `NAME-2.yaml` and so on."""
        path, keys, numbers = Path(f"{name}.yaml"), dict(document), count(2)
        while path.exists() or path.is_symlink():
            with suppress(InputError):
                if read_yaml(path) == keys:
                    return cls(path, None)
            if _is_as_saved(path, name):
                break
            path, keys = Path(f"{name}-{next(numbers)}.yaml"), {"name": name, **document}
        body = as_yaml(keys)
        return cls(path, f"{_first_line(name, body)}\n{body}")


def _first_line(name: str, body: str) -> str:
    checksum = hashlib.sha256(f"{name}\n{body}".encode()).hexdigest()[:8]
    return f"# Saved by `fairtune sweep`, which won't replace it once it is edited ({checksum})."


def _is_as_saved(path: Path, name: str) -> bool:
    """Whether this file was saved for the same sweep, and nobody has changed it."""
    try:
        first, _, body = path.read_text(encoding="utf-8").partition("\n")
    except (OSError, UnicodeError):
        return False
    return first == _first_line(name, body)
