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


class ExperimentLink(Frozen):
    """A sweep's experiment in one MLflow."""

    name: str
    """What it was called at first."""
    id: ExperimentId | None = None
    """None until it is made."""


class _Links(Frozen):
    format: int = FORMAT_VERSION
    sweep: str
    """A copy of the sweep's folder under another name gets experiments of its own."""
    by_server: dict[str, ExperimentLink] = {}  # noqa: RUF012


def link_of(folder: SweepFolder, uri: str | None, asked: str | None = None) -> ExperimentLink:
    """The sweep's experiment so far, unless `--experiment` now asks for another."""
    known = _read(folder).by_server.get(_server(uri))
    return (
        known
        if known and asked in (None, known.name)
        else ExperimentLink(name=asked or folder.name)
    )


def save_link(folder: SweepFolder, uri: str | None, link: ExperimentLink) -> None:
    """Remember the sweep's experiment."""
    by_server = _read(folder).by_server
    if by_server.get(_server(uri)) != link:
        links = _Links(sweep=folder.name, by_server=by_server | {_server(uri): link})
        write_durably(folder.path / "mlflow.json", links.model_dump_json(indent=1).encode())


def _read(folder: SweepFolder) -> _Links:
    # Without it, an experiment is still found by its name.
    with suppress(FileNotFoundError, InputError):
        if (links := read_model(folder.path / "mlflow.json", _Links)).sweep == folder.name:
            return links
    return _Links(sweep=folder.name)


def _server(uri: str | None) -> str:
    """A name for an MLflow that stays when its password changes, and doesn't give that away."""
    if uri is None:
        return "local"
    return hashlib.sha256(bare_address(uri).encode()).hexdigest()[:16]
