"""Val's counts under a rule, with the step at its threshold smoothed so that they have slopes."""

from typing import NamedTuple

import numpy as np

from fairtune.core.counts import Array
from fairtune.core.scores import Truth
from fairtune.rules.calibration import sigmoid

# Further than this many widths from its threshold, a row adds nothing to a slope.
_REACH = 8


class Positives(NamedTuple):
    """The share of val that is predicted positive, by cell, under each of several rules."""

    observed: Array
    """In the cells of the rows' labels."""
    expected: Array
    """With each row spread over both classes by its score, which is less noisy."""


class SoftCounts:
    """Counts val's rows under the thresholds `features @ weights`."""

    def __init__(self, truth: Truth, chance: Array, features: Array) -> None:
        self._shape = truth.vocabulary.cell_shape
        cells = truth.vocabulary.cells_of(truth.label, truth.group)
        order = np.argsort(cells, kind="stable")
        share = np.ones(len(cells)) if truth.weight is None else truth.weight[order]
        self._cells, self._share = cells[order], share / share.sum()
        self.chance, self.features = chance[order], features[order]
        self._everyone = self._positives(self._cells, self._share[:, None], self.chance)
        self.variance = self._by_cell(self._cells, self._share[:, None] ** 2)[0]
        """Of each cell's share of val, from sampling."""
        self.width = 1.0
        """Of the smoothed step."""

    def fit_width_to(self, weights: Array) -> None:
        """Smooth over a share of the rows that shrinks as val grows, as a kernel's would."""
        distances = np.abs(self.chance - self.features @ weights)
        self.width = max(float(np.quantile(distances, len(distances) ** (-1 / 3))) / 2, 1e-4)

    def at(self, weights: Array, is_smoothed: bool = True) -> Positives:
        """The positives under one rule."""
        margins = self.chance - self.features @ weights
        step = sigmoid(margins / self.width) if is_smoothed else margins >= 0
        return self._positives(self._cells, (self._share * step)[:, None], self.chance)

    def slopes_at(self, weights: Array) -> tuple[Positives, Array]:
        """The positives' derivative in each weight, and the curvature of the expected errors."""
        distance = (self.chance - self.features @ weights) / self.width
        near = np.flatnonzero(np.abs(distance) < _REACH)
        step, features = sigmoid(distance[near]), self.features[near]
        moved = features * (self._share[near] * step * (1 - step) / self.width)[:, None]
        return self._positives(self._cells[near], -moved, self.chance[near]), moved.T @ features

    def tables(self, positives: Positives) -> tuple[Array, Array]:
        """The observed and the expected counts, by rule, cell and prediction."""
        observed, expected = (
            np.stack([everyone - own, own], axis=-1)
            for own, everyone in zip(positives, self._everyone, strict=True)
        )
        return observed, expected

    def _positives(self, cells: Array, shares: Array, chance: Array) -> Positives:
        observed = self._by_cell(cells, shares)
        of_second = self._by_cell(cells, shares * chance[:, None]).sum(axis=-1)
        classes = [observed.sum(axis=-1) - of_second, of_second, np.zeros_like(of_second)]
        return Positives(observed, np.stack(classes, axis=-1))

    def _by_cell(self, cells: Array, columns: Array) -> Array:
        """Each column's sum in each cell. The rows are in the cells' order."""
        sums = np.zeros((int(np.prod(self._shape)), columns.shape[1]))
        starts = np.flatnonzero(np.diff(cells, prepend=-1))
        if len(starts):
            sums[cells[starts]] = np.add.reduceat(columns, starts)
        return sums.T.reshape(-1, *self._shape)
