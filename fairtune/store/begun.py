"""`begun.json`: trials in training, so that a resumed search returns to their checkpoints."""

from collections.abc import Mapping
from typing import Any

from fairtune.core.files import FORMAT_VERSION, read_model, write_durably
from fairtune.spec.model import Frozen, Point
from fairtune.store.folder import SweepFolder

Begun = Mapping[str, Mapping[int, Point]]
"""By study and trial."""


class _Begun(Frozen):
    format: int = FORMAT_VERSION
    studies: dict[str, dict[int, dict[str, Any]]]


def read_begun(folder: SweepFolder) -> Begun:
    """The trials that were in training when the last launch ended."""
    path = folder.begun_path
    return read_model(path, _Begun).studies if path.exists() else {}


def note_begun(folder: SweepFolder, begun: Begun) -> None:
    """Store these studies' open trials, and keep the others'. It needs the writer's lock."""
    studies = {name: trials for name, trials in {**read_begun(folder), **begun}.items() if trials}
    if studies:
        content = _Begun.model_validate({"studies": studies}).model_dump_json()
        write_durably(folder.begun_path, content.encode())
    else:
        folder.begun_path.unlink(missing_ok=True)
