"""How a table's columns differ from those that a model was trained on."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.core.errors import quoted
from fairtune.data.encoded_columns import column_headers
from fairtune.data.encoding import MAX_CATEGORIES, MISSING
from fairtune.data.table.columns.table import Table
from fairtune.findings.data import listed

_MEAN_SHIFT = 0.25
"""In training's standard deviations."""
_SHARE_SHIFT = 0.1
_CHANCE = 4
"""The standard errors that a shift must reach too, so that a small table shows none by luck."""


@dataclass(frozen=True)
class Shift:
    """One way in which an input differs from training."""

    column: str
    kind: Literal["mean", "blank", "categories", "unseen"]
    then: float
    now: float
    """A mean, or else the share of rows: blank, unseen, or of the category that moved most."""
    words: str


def shifted_inputs(
    table: Table, features: pd.DataFrame, about: Mapping[str, Any], blank: Mapping[str, float]
) -> Iterator[Shift]:
    """`about` is the model's preprocessing, and `blank` the share of blanks in train's numbers."""
    headers = dict(zip([*about["means"], *about["categories"]], column_headers(about), strict=True))
    for key, mean in about["means"].items():
        values = features[key].to_numpy(float)
        yield from _of_numbers(headers[key], values, mean, about["scales"][key])
        if (then := blank.get(key, None if key in about["flagged"] else 0.0)) is not None:
            now = float(np.isnan(values).mean())
            if _differs(then, now, len(values)):
                yield Shift(headers[key], "blank", then, now, _from_to("blank", then, now))
    for key, known in about["categories"].items():
        shares = about.get("shares", {}).get(key)
        is_unseen = features[key].isna().to_numpy()
        # Training lists only its commonest values, and rounds their shares.
        then = max(1 - sum(shares), 0.0) if shares and len(known) >= MAX_CATEGORIES else 0.0
        if (now := float(is_unseen.mean())) and (not then or _differs(then, now, len(is_unseen))):
            column = table[key].where(is_unseen)
            texts = column.texts.iloc[np.bincount(column.codes).argsort()[::-1][:4]]
            words = f"{is_unseen.sum():,} of {len(is_unseen):,} rows have values that are new"
            yield Shift(headers[key], "unseen", then, now, f"{words}: {listed(texts, 3)}")
        if shares:
            yield from _of_categories(headers[key], features[key], known, np.array(shares))


def _of_numbers(header: str, values: Array, mean: float, scale: float) -> Iterator[Shift]:
    if not len(given := values[~np.isnan(values)]):
        return
    now, error = float(given.mean()), max(scale, given.std()) / math.sqrt(len(given))
    if abs(now - mean) >= max(_MEAN_SHIFT * scale, _CHANCE * error):
        far = f"{abs(now - mean) / scale:.2g} standard deviations"
        yield Shift(header, "mean", mean, now, f"the mean went from {mean:.4g} to {now:.4g}, {far}")


def _of_categories(
    header: str, cells: "pd.Series[Any]", known: list[str], then: Array
) -> Iterator[Shift]:
    """A shift if a tenth of the rows would have to change value, beyond what sampling explains."""
    now = cells.value_counts().reindex(known, fill_value=0).to_numpy() / len(cells)
    errors = np.sqrt(np.maximum(then, now) / len(cells))
    if (np.abs(now - then) - errors).sum() / 2 < _SHARE_SHIFT:
        return
    at = int(np.abs(now - then).argmax())
    name, ends = "blank" if known[at] == MISSING else quoted(known[at]), (then[at], now[at])
    yield Shift(header, "categories", float(ends[0]), float(ends[1]), _from_to(name, *ends))


def _differs(then: float, now: float, rows: int) -> bool:
    return abs(now - then) >= max(_SHARE_SHIFT, _CHANCE * math.sqrt(max(then, now) / rows))


def _from_to(name: str, then: float, now: float) -> str:
    return f"{name} went from {then:.1%} to {now:.1%} of rows"
