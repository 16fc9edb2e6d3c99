"""`mlflow.json`: which experiment holds a sweep in each MLflow, so that a rename can't lose it."""

import hashlib
from contextlib import suppress
from typing import NamedTuple

from fairtune.core.errors import InputError
from fairtune.core.files import FORMAT_VERSION, read_model, write_durably
from fairtune.spec.model import Frozen
from fairtune.store.folder import SweepFolder
from fairtune.tracking.credentials import bare_address


class ExperimentId(NamedTuple):
    """What tells an experiment from every other. A new database gives the same numbers again."""

    number: str
    created: int | None


class Home(Frozen):
    """A sweep's experiment in one MLflow."""

    name: str
    """What it was called at first."""
    id: ExperimentId | None = None
    """None until it is made."""


class _Homes(Frozen):
    format: int = FORMAT_VERSION
    sweep: str
    """A copy of the sweep's folder under another name gets experiments of its own."""
    by_server: dict[str, Home] = {}  # noqa: RUF012


def home_of(folder: SweepFolder, uri: str | None, asked: str | None = None) -> Home:
    """The sweep's experiment so far, unless `--experiment` now asks for another."""
    known = _read(folder).by_server.get(_server(uri))
    return known if known and asked in (None, known.name) else Home(name=asked or folder.name)


def note_home(folder: SweepFolder, uri: str | None, home: Home) -> None:
    """Remember the sweep's experiment."""
    by_server = _read(folder).by_server
    if by_server.get(_server(uri)) != home:
        homes = _Homes(sweep=folder.name, by_server=by_server | {_server(uri): home})
        write_durably(folder.path / "mlflow.json", homes.model_dump_json(indent=1).encode())


def _read(folder: SweepFolder) -> _Homes:
    # Without it, an experiment is still found by its name.
    with suppress(FileNotFoundError, InputError):
        if (homes := read_model(folder.path / "mlflow.json", _Homes)).sweep == folder.name:
            return homes
    return _Homes(sweep=folder.name)


def _server(uri: str | None) -> str:
    """A name for an MLflow that stays when its password changes, and doesn't give that away."""
    if uri is None:
        return "local"
    return hashlib.sha256(bare_address(uri).encode()).hexdigest()[:16]
