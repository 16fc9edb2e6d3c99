"""Hyperparameter sweeps for fair machine learning."""

from importlib import import_module
from typing import TYPE_CHECKING

from fairtune.errors import FairtuneError, InputError

if TYPE_CHECKING:
    from fairtune.api import Results, load, sweep
    from fairtune.export.predicting import predict
    from fairtune.trainers.own.interface import Predictions, Run

__all__ = [
    "FairtuneError",
    "InputError",
    "Predictions",
    "Results",
    "Run",
    "load",
    "predict",
    "sweep",
]

_HOMES = {
    "Predictions": "fairtune.trainers.own.interface",
    "Run": "fairtune.trainers.own.interface",
    "predict": "fairtune.export.predicting",
}


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `fairtune --help` and Ray's workers start quickly.
    if name in __all__:
        return getattr(import_module(_HOMES.get(name, "fairtune.api")), name)
    raise AttributeError(f"module 'fairtune' has no attribute {name!r}")
