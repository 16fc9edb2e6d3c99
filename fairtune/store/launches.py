"""`launches.json`: the commands that trained a sweep's runs, and the versions that they ran on."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from fairtune.core.files import FORMAT_VERSION, read_model, write_durably
from fairtune.spec.model import Frozen

_PACKAGES = ("fairtune", "torch", "numpy", "scikit-learn", "optuna", "ray", "mlflow")


class LaunchRecord(Frozen):
    """One command that trained runs."""

    time: datetime
    command: str
    versions: dict[str, str]


class _Launches(Frozen):
    format: int = FORMAT_VERSION
    launches: list[LaunchRecord]


def installed_versions() -> dict[str, str]:
    """The versions of Python and of the libraries that results depend on."""
    return {"Python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def read_launches(path: Path) -> list[LaunchRecord]:
    """The sweep's launches, oldest first."""
    return read_model(path, _Launches).launches if path.exists() else []


def log_launch(path: Path, command: str) -> None:
    """Add a command to the sweep's launches. Call it under the writer's lock."""
    record = LaunchRecord(time=datetime.now(UTC), command=command, versions=installed_versions())
    log = _Launches(launches=[*read_launches(path), record])
    write_durably(path, log.model_dump_json(indent=1).encode())
