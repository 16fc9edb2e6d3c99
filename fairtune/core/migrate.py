"""Upgrading what earlier releases stored, in memory, so that other modules know one shape alone.

Nothing here writes. A checksum is always of a file as it is stored.
"""

import json
from collections.abc import Mapping
from typing import Any

_MOVED_MODULES = {
    f"fairtune.{name}": f"fairtune.core.{name}"
    for name in ("counts", "errors", "plugins.code", "scores", "settings")
}


def upgraded_module(name: str) -> str:
    """Today's name of a module that a user's pickled model names."""
    return _MOVED_MODULES.get(name, name)


def upgraded_model(about: Mapping[str, Any]) -> dict[str, Any]:
    """A model file's metadata, with the keys that it was stored without."""
    about, settings = {"unused": [], **about}, about["settings"]
    if about["trainer"] == "badd" and "network" not in about:
        about["network"] = _image_network(settings)
    if "means" in (stored := about["preprocessing"]):
        about["preprocessing"] = {
            "spellings": about["classes"],
            # Left unknown, since an audit would take made-up ones for train's.
            "shares": {},
            **stored,
            "written": {"decimal": settings.get("data.decimal"), **stored.get("written", {})},
        }
    return about


def _image_network(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The `Architecture` of an image model from before models described their own."""
    method = settings["method"]
    network = {
        "backbone": settings["backbone"],
        "width": settings.get("width", 1.0),
        "frozen": settings.get("freeze", False),
        "unit_features": method in ("biascon", "end", "fairkl", "flac"),
        "negative_features": method in ("end", "fairkl"),
    }
    if method == "badd":
        network["layer"] = settings["layer"]
        network["concatenate"] = settings["fusion"] != "add"
        network["needs_bias"] = settings["fusion"] == "concat_keep"
    if method == "lle":
        functions = settings["lle_augment"]
        network["heads"] = 1 + (len(json.loads(functions)) if functions.startswith("[") else 1)
    return network
