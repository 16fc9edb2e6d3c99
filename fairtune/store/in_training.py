"""The runs that are still in training.

`running.json` shows long packs to `status`. `begun.json` holds a search's open trials, so that a
resumed search returns to their checkpoints.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from fairtune.core.files import FORMAT_VERSION, read_model, write_durably
from fairtune.spec.model import Frozen, Point
from fairtune.store.details import Row
from fairtune.store.folder import SweepFolder
from fairtune.store.runs import StoredRun


class RunningPack(Frozen):
    """How far one pack has come. Times are Unix times."""

    study: str
    trials: tuple[int, ...]
    """Empty for a pack that trains a shared model."""
    seed: int
    started: float
    epoch: int | None = None
    """The last that has ended."""
    epochs: int | None = None
    expected_end: float | None = None


class GrowingCurve(NamedTuple):
    """The latest epochs of a run in training. They are never stored."""

    run: StoredRun
    """The run as far as it is known: its key, id and settings."""
    started: float
    epochs: list[Row]


class _Running(Frozen):
    format: int = FORMAT_VERSION
    packs: tuple[RunningPack, ...]


def read_running(folder: SweepFolder) -> Sequence[RunningPack]:
    """The long packs that are in training now. What a killed sweep left behind doesn't count."""
    with suppress(FileNotFoundError):
        return read_model(folder.running_path, _Running).packs if folder.is_running() else ()
    return ()


@contextmanager
def noting_running(folder: SweepFolder) -> Iterator[Callable[[Sequence[RunningPack]], None]]:
    """Yield a function that replaces the list of packs in training. It needs the writer's lock."""
    noted: list[RunningPack] = []

    def note(packs: Sequence[RunningPack]) -> None:
        if list(packs) != noted:
            noted[:] = packs
            content = _Running(packs=tuple(packs)).model_dump_json()
            write_durably(folder.running_path, content.encode())

    try:
        yield note
    finally:
        folder.running_path.unlink(missing_ok=True)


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
