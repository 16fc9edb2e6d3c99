"""Upgrading what earlier releases stored, in memory, to the shapes that other modules know.

Nothing here writes. A checksum is always of a file as it is stored.
"""

import hashlib
import json
from collections.abc import Mapping
from itertools import product
from typing import Any

Columns = dict[str, list[Any]]

# Format 1 measured these and no others, so any other figure there is a trainer's own number.
_FORMAT_1_METRICS = ("accuracy", "bag_accuracy", "in_distribution_accuracy", "feature_similarity")
_FORMAT_1_BY_ATTRIBUTE = (
    *("rd", "eo", "unbiased_accuracy", "worst_group_accuracy", "conflicting_accuracy"),
    "accuracy_gap",
)
_GAPS = ("rd", "eo", "tpr_gap", "fpr_gap", "precision_gap", "calibration_gap")
_WORST_OF: dict[str, Any] = {**dict.fromkeys(_GAPS, max), "rate_ratio": min}
_MOVED_MODULES = {
    f"fairtune.{name}": f"fairtune.core.{name}"
    for name in ("counts", "errors", "plugins.code", "scores", "settings")
}


def upgraded_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """The contents of `sweep.json`, as today's format has them."""
    return stored | {"studies": {k: _upgraded_study(v) for k, v in stored["studies"].items()}}


def upgraded_runs(columns: Columns) -> Columns:
    """The columns of `runs.parquet`, with what format 1 left unsaid.

    A table may mix formats, since a sweep of format 1 can be extended.
    """
    size = len(columns["run_id"])
    columns = {name: [None] * size for name in ("truth", "own_numbers", "pack_id")} | columns
    figures = {
        name: values
        for name, values in columns.items()
        if name.startswith(("val_", "test_")) and not _is_of_format_1(name.partition("_")[2])
    }
    for at, truth in enumerate(columns["truth"]):
        if truth is not None or columns["status"][at] != "complete":
            continue
        if columns["own_numbers"][at] is None:
            own = {name.partition("_")[2] for name in figures if figures[name][at] is not None}
            columns["own_numbers"][at] = " ".join(own)
        if columns["pack_id"][at] is None:
            # A pack's runs have one trainer and seed, and share its time equally.
            pack = repr([columns[name][at] for name in ("trainer", "seed", "seconds")])
            columns["pack_id"][at] = hashlib.sha256(pack.encode()).hexdigest()[:16]
    _cover_each_attribute(columns)
    return columns


def _cover_each_attribute(columns: Columns) -> None:
    """Under `intersect`, a released gap or ratio was of the combinations alone."""
    crossed = [at for at, is_so in enumerate(columns.get("param_data_intersect", ())) if is_so]
    for split, (metric, worst) in product(("val", "test"), _WORST_OF.items()) if crossed else ():
        plain = columns.get(f"{split}_{metric}", [])
        parts = [own for name, own in columns.items() if name.startswith(f"{split}_{metric}_")]
        for at in (at for at in crossed if plain and plain[at] is not None):
            plain[at] = worst(own[at] for own in (plain, *parts) if own[at] is not None)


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


def splits_standard_scores(feature_names: list[str]) -> bool:
    """Whether trees take standard scores, as released ones do. Those left their columns unnamed.

    Trees tell this themselves, since a stored group model may serve a later run, or the reverse.
    """
    return feature_names[0] == "Column_0"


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


def _upgraded_study(study: dict[str, Any]) -> dict[str, Any]:
    # In format 1, only a user's function had a hash for its version, and it gave no model.
    exportable = not isinstance(study.get("trainer_version"), str)
    # Format 2 says by which rules its data was read. New runs read it by today's.
    return {"exportable": exportable} | {k: v for k, v in study.items() if k != "reading"}


def _is_of_format_1(metric: str) -> bool:
    by_attribute = tuple(f"{name}_" for name in _FORMAT_1_BY_ATTRIBUTE)
    is_known = metric in _FORMAT_1_METRICS or f"{metric}_".startswith(by_attribute)
    # It had this one for each attribute alone.
    return is_known and metric != "accuracy_gap"
