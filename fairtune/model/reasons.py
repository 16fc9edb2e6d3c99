"""Reasons: the columns that moved each row's score most."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.data.dataset import TableRows
from fairtune.data.encoded_columns import rows_at

_ROWS_AT_ONCE = 4096
# Below this, an effect on the log-odds is rounding.
_NO_EFFECT = 1e-9


class Explaining(Protocol):
    """A predictor that can give reasons."""

    def contributions(self, rows: TableRows) -> Array:
        """What each column adds to a row's log-odds: by (row, column), or (row, class, column)."""


def strongest_columns(
    predictor: Explaining, rows: TableRows, scores: Array, headers: Sequence[str], count: int
) -> pd.DataFrame:
    """Name each row's `count` strongest columns, each with its signed effect on the log-odds.

    A column that has no effect is no reason, so a row's last names may be blank.
    """
    count = min(count, len(headers))
    columns, effects = np.empty((len(scores), count), int), np.empty((len(scores), count))
    for start in range(0, len(scores), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        added = np.asarray(predictor.contributions(rows_at(rows, some)))
        if added.ndim == 3:
            added = _against_runner_up(added, scores[some])
        columns[some] = np.argsort(-np.abs(added), axis=1, kind="stable")[:, :count]
        effects[some] = np.take_along_axis(added, columns[some], axis=1)
    is_reason = np.abs(effects) > _NO_EFFECT
    names = np.where(is_reason, np.array(headers, object)[columns], "")
    table = {}
    for place in range(count):
        table[f"reason_{place + 1}"] = names[:, place]
        table[f"reason_{place + 1}_effect"] = np.where(is_reason, effects, 0.0)[:, place]
    return pd.DataFrame(table)


def _against_runner_up(added: Array, scores: Array) -> Array:
    """What each column adds to the log-odds of the likeliest class against the next."""
    first, second = np.argsort(-scores, axis=1, kind="stable").T[:2]
    rows = np.arange(len(scores))
    return np.asarray(added[rows, first] - added[rows, second])
