"""Hyperparameter sweeps for fair machine learning."""

from importlib import import_module
from typing import TYPE_CHECKING

from fairtune.errors import FairtuneError, InputError

if TYPE_CHECKING:
    from fairtune.api import Results, load, sweep

__all__ = ["FairtuneError", "InputError", "Results", "load", "sweep"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `fairtune --help` and Ray's workers start quickly.
    if name in __all__:
        return getattr(import_module("fairtune.api"), name)
    raise AttributeError(f"module 'fairtune' has no attribute {name!r}")
