"""What boosting minimizes on one split: the log loss of its rows' labels, or of its bags'."""

from typing import Protocol

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, logsumexp, softmax

from fairtune.core.counts import UNKNOWN, Array
from fairtune.data.dataset import Split

_TINY = 1e-12


class Loss(Protocol):
    """A function of logits: by row for two classes, else by (row, class)."""

    rows: Array | slice
    """The rows of the split that it takes logits for."""

    def start(self) -> Array:
        """The best logits that are the same for every row."""

    def value(self, logits: Array) -> float:
        """The mean loss."""

    def derivatives(self, logits: Array) -> tuple[Array, Array]:
        """The gradient, and the curvature that Newton's step divides it by."""


class _OfLabels:
    def __init__(self, split: Split, classes: int) -> None:
        is_known = split.y != UNKNOWN
        self.rows: Array | slice = slice(None) if is_known.all() else is_known
        self._classes = classes
        self._label = split.y[self.rows]
        self._weight = _with_mean_one(split, self.rows)

    def _log_counts(self) -> Array:
        # Half a row more keeps the logit of a class that train lacks finite.
        return np.asarray(np.log(np.bincount(self._label, self._weight, self._classes) + 0.5))


class TwoClasses(_OfLabels):
    """The logistic loss of the labelled rows."""

    def start(self) -> Array:
        return np.diff(self._log_counts())

    def value(self, logits: Array) -> float:
        return float(np.mean(self._weight * (_softplus(logits) - self._label * logits)))

    def derivatives(self, logits: Array) -> tuple[Array, Array]:
        chance = expit(logits)
        return self._weight * (chance - self._label), self._weight * chance * (1 - chance)


class ManyClasses(_OfLabels):
    """The cross-entropy of the labelled rows."""

    def start(self) -> Array:
        return self._log_counts()

    def value(self, logits: Array) -> float:
        of_label = logits[np.arange(len(logits)), self._label]
        return float(np.mean(self._weight * (logsumexp(logits, axis=1) - of_label)))

    def derivatives(self, logits: Array) -> tuple[Array, Array]:
        chance, weight = softmax(logits, axis=1), self._weight[:, None]
        # Friedman's factor: the classes' trees all move at once, and only differences count.
        curvature = chance * (1 - chance) * self._classes / (self._classes - 1)
        chance[np.arange(len(chance)), self._label] -= 1
        return weight * chance, weight * curvature


class NoisyOr:
    """The log loss of bags' labels, where a bag is positive if any member is.

    It never reads a row's own label.
    """

    def __init__(self, split: Split) -> None:
        self.rows: Array | slice = slice(None)
        self._bag, self._label = split.bags()
        self._size = np.bincount(self._bag)
        self._bag_weight = np.bincount(self._bag, _with_mean_one(split, self.rows)) / self._size
        self._weight = self._bag_weight[self._bag]

    def start(self) -> Array:
        """The logit of the rate at which as many bags would be positive as are."""

        def excess(rate: float) -> float:
            return float(np.sum(self._bag_weight * (1 - (1 - rate) ** self._size - self._label)))

        low, high = _TINY, 1 - _TINY
        if excess(low) * excess(high) >= 0:
            raise ValueError("train's bags that have any weight all have the same label")
        return np.array([logit(brentq(excess, low, high))])

    def value(self, logits: Array) -> float:
        hazard = self._hazard(logits)
        losses = np.where(self._label, -np.log(-np.expm1(-hazard)), hazard)
        return float(np.average(losses, weights=self._bag_weight))

    def derivatives(self, logits: Array) -> tuple[Array, Array]:
        chance = expit(logits)
        # Given its bag's label, a member is positive with its own chance over its bag's, or never.
        given_bag = chance * (self._label / -np.expm1(-self._hazard(logits)))[self._bag]
        return self._weight * (chance - given_bag), self._weight * chance * (1 - chance)

    def _hazard(self, logits: Array) -> Array:
        """Minus the log of each bag's chance of having no positive member."""
        return np.asarray(np.maximum(np.bincount(self._bag, _softplus(logits)), _TINY))


def _softplus(logits: Array) -> Array:
    # Several times faster than `np.logaddexp`.
    return np.asarray(np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))))


def _with_mean_one(split: Split, rows: Array | slice) -> Array:
    """The rows' weights, scaled so that `l2` means the same whatever their unit."""
    weight = (np.ones(len(split.x)) if split.weight is None else split.weight)[rows].astype(float)
    return weight / weight.mean() if weight.any() else weight
