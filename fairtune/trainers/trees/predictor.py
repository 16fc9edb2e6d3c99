"""Stored trees, applied to encoded rows."""

from collections.abc import Mapping
from typing import Any

import lightgbm
import numpy as np
from scipy.special import expit, softmax

from fairtune.core.counts import Array
from fairtune.data.dataset import TableRows
from fairtune.trainers.protocol import Weights
from fairtune.trainers.trees.features import tree_matrix


def as_weights(trees: str, start: Array) -> Weights:
    """LightGBM's text of a model, and the logits that its trees add to, as named arrays."""
    return {"trees": np.frombuffer(trees.encode(), np.uint8), "start": start}


class TreesPredictor:
    """Gradient-boosted trees. With `threads` at 0, they predict on every core."""

    threshold = 0.5

    def __init__(self, weights: Weights, about: Mapping[str, Any], threads: int = 0) -> None:
        self._booster = lightgbm.Booster(model_str=weights["trees"].tobytes().decode())
        self._start = weights["start"]
        self._preprocessing = about["preprocessing"]
        self._threads = threads

    def scores(self, rows: TableRows) -> Array:
        """Probabilities: by row for two classes, else by (row, class)."""
        logits = self._predict(rows, 1, raw_score=True)[..., 0] + self._start
        return np.asarray(expit(logits[:, 0]) if len(self._start) == 1 else softmax(logits, axis=1))

    def contributions(self, rows: TableRows) -> Array:
        """By (row, column of `tree_matrix`), what a column adds to the log-odds of a class.

        That is the second of two classes, or else the row's predicted one.
        """
        parts = self._predict(rows, self._booster.num_feature() + 1, pred_contrib=True)
        added = parts[..., :-1]
        if len(self._start) == 1:
            return added[:, 0]
        logits = parts.sum(axis=-1) + self._start
        is_predicted = np.arange(len(self._start)) == logits.argmax(axis=1)[:, None]
        # What lifts a rival class lowers these odds, the more so the likelier that rival is.
        rivals = softmax(np.where(is_predicted, -np.inf, logits), axis=1)
        return np.asarray(np.einsum("rk,rkc->rc", is_predicted - rivals, added))

    def _predict(self, rows: TableRows, width: int, **output: Any) -> Array:
        """LightGBM's output, by (row, logit, one of `width` figures)."""
        matrix = tree_matrix(rows, self._preprocessing)
        shape = len(matrix), len(self._start), width
        if not len(matrix):
            return np.empty(shape)
        found = self._booster.predict(matrix, num_threads=self._threads, verbosity=-1, **output)
        return np.asarray(found).reshape(shape)
