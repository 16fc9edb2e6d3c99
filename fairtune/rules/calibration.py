"""Platt scaling: a run's scores as probabilities that val's labels bear out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fairtune.core.counts import UNKNOWN, Array

# Keeps the log-odds of a forest's zeros and ones finite, and in order.
_EDGE = 1e-4
_LEAST_SLOPE = 0.01
_NEWTON_STEPS = 30


def sigmoid(log_odds: Array) -> Array:
    """The probability with these log-odds."""
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))


@dataclass(frozen=True)
class Calibration:
    """A line on the scores' log-odds or, if they are no probabilities, on the scores."""

    slope: float = 1.0
    intercept: float = 0.0
    of_probabilities: bool = True

    def __call__(self, score: Array) -> Array:
        return sigmoid(self.slope * self._scale(score) + self.intercept)

    @classmethod
    def fit(cls, score: Array, label: Array | None, weight: Array | None) -> Self:
        """The likeliest line. Few labels move it little from taking the scores as they are."""
        of_probabilities = bool(score.min() >= 0 and score.max() <= 1)
        spread = float(score.std()) or 1.0
        prior = cls() if of_probabilities else cls(1 / spread, -score.mean() / spread, False)
        line = np.array([1.0, 0.0])
        if label is not None and (known := label != UNKNOWN).any():
            weights = np.ones(known.sum()) if weight is None else weight[known]
            log_odds = prior.slope * prior._scale(score[known]) + prior.intercept
            line = _logistic_line(log_odds, label[known], weights / weights.mean())
        slope = max(line[0], _LEAST_SLOPE)
        # Rounded, so that the order of a sum doesn't give an equal rule another id.
        fitted = (slope * prior.slope, slope * prior.intercept + line[1])
        slope, intercept = (float(f"{each:.9g}") for each in fitted)
        return cls(slope, intercept, of_probabilities)

    def _scale(self, score: Array) -> Array:
        score = np.asarray(score, np.float64)
        if not self.of_probabilities:
            return score
        score = score.clip(0, 1)
        return np.asarray(np.log((score + _EDGE) / (1 - score + _EDGE)))


def _logistic_line(log_odds: Array, label: Array, weight: Array) -> Array:
    """Slope and intercept by Newton's method, under a standard normal prior around 1 and 0."""
    features, prior = np.stack([log_odds, np.ones_like(log_odds)]), np.array([1.0, 0.0])
    # From 0 the curvature is at its highest, so the steps don't overshoot.
    line = np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        chance = sigmoid(line @ features)
        gradient = features @ (weight * (chance - label)) + line - prior
        curvature = (features * (weight * chance * (1 - chance))) @ features.T + np.eye(2)
        line -= (step := np.linalg.solve(curvature, gradient))
        if np.abs(step).max() < 1e-6:
            break
    return line
