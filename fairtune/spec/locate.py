"""Finding sweeps and search spaces by name."""

from pathlib import Path
from typing import Literal

from fairtune.core.errors import match_name

Folder = Literal["sweeps", "search_spaces"]

_SUFFIXES = (".yaml", ".yml")
_PACKAGE = Path(__file__).parent.parent
_NOUNS = {"sweeps": "sweep", "search_spaces": "search space"}


def built_in(folder: Folder) -> Path:
    """A wheel holds these folders inside the package, a checkout beside it."""
    packaged = _PACKAGE / folder
    return packaged if packaged.is_dir() else _PACKAGE.parent / folder


def available(folder: Folder) -> dict[str, Path]:
    """Files by name; one in the working folder hides a built-in one."""
    return {
        path.stem: path
        for root in (built_in(folder), Path(folder))
        for path in sorted(root.glob("[!.]*"))
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")
    }


def locate(folder: Folder, name_or_path: str, relative_to: Path = Path()) -> Path:
    """Raises `ValueError` where there is no such file."""
    path = relative_to / Path(name_or_path).expanduser()
    if path.is_file():
        return path
    if Path(name_or_path).name != name_or_path:
        raise ValueError(f"no such file: {path}")
    known = available(folder)
    name = path.stem if path.suffix.lower() in _SUFFIXES else name_or_path
    return known[match_name(_NOUNS[folder], name, known)]
