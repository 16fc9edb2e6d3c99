"""The indexes of the pandas objects that a trainer returns, which NumPy would drop in silence."""

from collections.abc import Mapping

import pandas as pd

from fairtune.trainers.own.interface import Predictions

_BY_ROW = ("predicted", "score", "label", "group", "bag", "weight", "row", "cluster")


class IndexesDiffer(ValueError):
    """Two arguments' indexes contradict their order."""


def indexes_in(given: Predictions) -> dict[str, "pd.Index[int]"]:
    """By argument, the index of each Series or DataFrame that has one entry a row."""
    values = {name: getattr(given, name) for name in _BY_ROW}
    if isinstance(given.group, Mapping):
        values |= {f"group[{name!r}]": each for name, each in given.group.items()}
    found = {
        name: each.index
        for name, each in values.items()
        if isinstance(each, pd.Series | pd.DataFrame)
    }
    rows = len(next(iter(found.values()), ()))
    if isinstance(given.bag_label, pd.Series) and len(given.bag_label) == rows:
        found["bag_label"] = given.bag_label.index
    return found


def pairing_doubt(indexes: Mapping[str, "pd.Index[int]"]) -> str | None:
    """A warning if indexes differ, but position is the only way to pair them.

    Raises `IndexesDiffer` if pairing by index would give something else.
    """
    if not indexes:
        return None
    first, index = max(indexes.items(), key=lambda each: not _is_default(each[1]))
    doubt = None
    for name, other in indexes.items():
        if other.equals(index):
            continue
        differ = f"{name} and {first} have different indexes"
        remedy = (
            f"align them, as with {name}.loc[{first}.index], or pass .to_numpy() if they are in "
            "the same order already"
        )
        if not _is_default(other) or other.isin(index).all():
            raise IndexesDiffer(f"{differ}, so their rows may not match; {remedy}")
        doubt = f"{differ}, and were paired by position; pass .to_numpy() to confirm that"
    return doubt


def _is_default(index: "pd.Index[int]") -> bool:
    return index.equals(pd.RangeIndex(len(index)))
