"""Boosted trees applied to a table's rows: a run's own, and those that guess a row's group."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from fairtune.core.counts import Array
from fairtune.core.migrate import splits_standard_scores
from fairtune.core.tensors import Weights
from fairtune.data.encoded_columns import TableRows
from fairtune.model.rule import Chances

GroupModel = Mapping[str, str]
"""By protected attribute, boosted trees in LightGBM's text form."""


def tree_matrix(rows: TableRows, preprocessing: Mapping[str, Any]) -> Array:
    """The rows as LightGBM takes them: the numbers, NaN where missing, and then the categories."""
    assert rows.raw is not None, "trees need `TableRows.raw`"
    numbers, start = rows.raw.shape[1], 0
    matrix = np.empty((len(rows.raw), numbers + rows.codes.shape[1]), rows.raw.dtype)
    matrix[:, :numbers] = rows.raw
    for column, known in enumerate(preprocessing["categories"].values()):
        codes = rows.codes[:, column]
        matrix[:, numbers + column] = np.where(codes == rows.categories - 1, np.nan, codes - start)
        start += len(known)
    return matrix


def _matrix_for(booster: Any, rows: TableRows, preprocessing: Mapping[str, Any]) -> Array:
    """The `tree_matrix` that these trees were trained on."""
    if splits_standard_scores(booster.feature_name()):
        numbers = list(preprocessing["means"])
        scores = rows.numbers[:, : len(numbers)].astype(np.float32)
        for flag, name in enumerate(preprocessing["flagged"], start=len(numbers)):
            scores[rows.numbers[:, flag] > 0, numbers.index(name)] = np.nan
        rows = replace(rows, raw=scores)
    return tree_matrix(rows, preprocessing)


def tree_columns(preprocessing: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that describe a `tree_matrix` to `lightgbm.Dataset`."""
    width = len(preprocessing["means"]) + len(preprocessing["categories"])
    return {
        "feature_name": [f"raw_{place}" for place in range(width)],
        "categorical_feature": categorical_columns(preprocessing),
    }


def categorical_columns(preprocessing: Mapping[str, Any]) -> list[int]:
    """Which columns of `tree_matrix` hold categories."""
    first = len(preprocessing["means"])
    return list(range(first, first + len(preprocessing["categories"])))


def as_weights(trees: str, start: Array) -> Weights:
    """LightGBM's text of a model, and the logits that its trees add to, as named arrays."""
    return {"trees": np.frombuffer(trees.encode(), np.uint8), "start": start}


class TreesPredictor:
    """Gradient-boosted trees. With `threads` at 0, they predict on every core."""

    threshold = 0.5

    def __init__(self, weights: Weights, about: Mapping[str, Any], threads: int = 0) -> None:
        self._booster = _booster(weights["trees"].tobytes().decode())
        self._start = weights["start"]
        self._preprocessing = about["preprocessing"]
        self._threads = threads

    def scores(self, rows: TableRows) -> Array:
        """Probabilities: by row for two classes, else by (row, class)."""
        logits = self._predict(rows, 1, raw_score=True)[..., 0] + self._start
        if len(self._start) == 1:
            return np.asarray(scipy.special.expit(logits[:, 0]))
        return np.asarray(scipy.special.softmax(logits, axis=1))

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
        rivals = scipy.special.softmax(np.where(is_predicted, -np.inf, logits), axis=1)
        return np.asarray(np.einsum("rk,rkc->rc", is_predicted - rivals, added))

    def _predict(self, rows: TableRows, width: int, **output: Any) -> Array:
        """LightGBM's output, by (row, logit, one of `width` figures)."""
        matrix = _matrix_for(self._booster, rows, self._preprocessing)
        shape = len(matrix), len(self._start), width
        if not len(matrix):
            return np.empty(shape)
        found = self._booster.predict(matrix, num_threads=self._threads, verbosity=-1, **output)
        return np.asarray(found).reshape(shape)


class GroupGuesser:
    """Gives rows' chances of each group, the same in a sweep and in an exported model."""

    def __init__(
        self, model: GroupModel, attributes: Iterable[str], preprocessing: Mapping[str, Any]
    ) -> None:
        self._boosters = {each: _booster(model[each]) for each in attributes}
        self._preprocessing = preprocessing

    def __call__(self, rows: TableRows) -> Chances:
        chances = {}
        for attribute, booster in self._boosters.items():
            found = np.asarray(booster.predict(_matrix_for(booster, rows, self._preprocessing)))
            by_group = np.stack([1 - found, found], axis=1) if found.ndim == 1 else found
            chances[attribute] = by_group.astype(np.float32)
        return chances


def _booster(text: str) -> Any:
    # LightGBM imports scikit-learn and pandas, which a question on stored scores doesn't need.
    import lightgbm

    return lightgbm.Booster(model_str=text)
