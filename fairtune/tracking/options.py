"""Checking the options that say where MLflow is."""

import os
from collections.abc import Callable
from importlib.metadata import entry_points

from fairtune import findings
from fairtune.core.errors import InputError
from fairtune.findings import Finding
from fairtune.tracking.connection import DATABASES, scheme_of

_SCHEMES = ("http", "https", "databricks", *DATABASES)
_PLUGINS = {"azureml": "azureml-mlflow", "arn": "sagemaker-mlflow"}
_LONGEST_NAME = 256


def check_uri(uri: str | None) -> None:
    """Raise `InputError` unless MLflow, or a plug-in of its that is installed, takes the URI."""
    if uri is None or (scheme := scheme_of(uri)) in _SCHEMES:
        return
    if scheme in entry_points(group="mlflow.tracking_store").names:
        return
    # The message leaves the URI out: it may hold a password.
    if scheme in _PLUGINS:
        raise InputError(f"--tracking-uri: MLflow needs a plug-in: pip install {_PLUGINS[scheme]}")
    raise InputError(
        "--tracking-uri: expected an MLflow server or database, like http://HOST:5000 or "
        "sqlite:///FILE, or the scheme of an MLflow plug-in that is installed"
    )


def check_experiment(name: str | None) -> None:
    """Raise `InputError` for a name that no experiment can have."""
    if name is None:
        return
    if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
        raise InputError(f"--experiment: expected a name of 1 to {_LONGEST_NAME} characters")


def note_unused_variable(uri: str | None, notice: Callable[[Finding], None]) -> None:
    """Say so if MLFLOW_TRACKING_URI is set, and the local store is used all the same."""
    if uri is None and os.environ.get("MLFLOW_TRACKING_URI"):
        notice(findings.tracking.mlflow_variable_unused())
