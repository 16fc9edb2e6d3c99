"""What is known of long packs while they train, and `running.json`, which shows it to `status`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from fairtune.core.files import FORMAT_VERSION, read_model, write_durably
from fairtune.spec.model import Frozen
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import Row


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

    row: Row
    """The run's row, as far as it is known: its key, id and settings."""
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
