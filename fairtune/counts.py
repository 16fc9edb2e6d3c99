"""Counts of predictions by group and class, which most metrics are computed from."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

UNKNOWN = -1
"""The class of an instance that has no label. As an index it is the last row of the counts."""


class Costs(NamedTuple):
    """What each kind of error costs."""

    false_positive: float
    false_negative: float


@dataclass(frozen=True)
class Criteria:
    """What a sweep says of how predictions are judged, beyond naming its metrics."""

    favourable: int = 1
    """The class that people want."""
    intersect: bool = False
    """Whether plain metric names are over the combinations of the protected attributes."""
    left_out: tuple[tuple[str, str], ...] = ()
    """The groups that are too small to count in a gap, each after its grouping's name."""
    costs: Costs | None = None


@dataclass(frozen=True)
class Vocabulary:
    """The names behind class and group codes, and the criteria that predictions are judged by."""

    classes: tuple[str, ...]
    attributes: Mapping[str, tuple[str, ...]]
    criteria: Criteria = Criteria()

    @property
    def groupings(self) -> dict[str, tuple[str, ...]]:
        """The groups of each attribute and, under `intersect`, of their combination."""
        if not self.criteria.intersect or len(self.attributes) < 2:
            return dict(self.attributes)
        combined = tuple(map(" & ".join, product(*self.attributes.values())))
        return {**self.attributes, " & ".join(self.attributes): combined}

    @property
    def plain_groupings(self) -> tuple[str, ...]:
        """The groupings whose worst figure a metric's plain name stands for."""
        names = tuple(self.groupings)
        return names[len(self.attributes) :] or names

    def codes_in(self, grouping: str, group: Mapping[str, Array]) -> Array:
        """Each row's index into a grouping's groups, from its group in each attribute."""
        if grouping in self.attributes:
            return group[grouping]
        codes = tuple(group[attribute] for attribute in self.attributes)
        return np.asarray(np.ravel_multi_index(codes, self.cell_shape[:-1]))

    def compared(self, grouping: str) -> Array:
        """Whether each of a grouping's groups counts in gaps."""
        left_out = set(self.criteria.left_out)
        return np.array([(grouping, name) not in left_out for name in self.groupings[grouping]])

    @property
    def cell_shape(self) -> tuple[int, ...]:
        """One axis for each protected attribute, then the true class with a row for unknown."""
        return (*(len(values) for values in self.attributes.values()), len(self.classes) + 1)

    def cells_of(self, label: Array, group: Mapping[str, Array]) -> Array:
        """Each instance's flat index into `cell_shape`."""
        label_row = np.where(label == UNKNOWN, len(self.classes), label)
        codes = (*(group[attribute] for attribute in self.attributes), label_row)
        return np.asarray(np.ravel_multi_index(codes, self.cell_shape))

    def cell_counts(self, label: Array, group: Mapping[str, Array]) -> Array:
        """How many instances each cell holds."""
        return count_codes(self.cells_of(label, group), self.cell_shape)


@dataclass(frozen=True)
class Counts:
    """One model's predictions on one split."""

    vocabulary: Vocabulary
    instances: Array
    """Indexed by the vocabulary's cell, then the predicted class."""
    bags: Array | None = None
    """Indexed by the bag's label, then its prediction."""

    @property
    def is_constant(self) -> bool:
        """Whether every instance got the same prediction."""
        by_prediction = self.instances.reshape(-1, self.instances.shape[-1]).sum(axis=0)
        return bool(np.count_nonzero(by_prediction) <= 1)

    def by_attribute(self) -> dict[str, Array]:
        """For each protected attribute, the counts by group, true class and predicted class."""
        axes = set(range(len(self.vocabulary.attributes)))
        return {
            attribute: self.instances.sum(axis=tuple(axes - {axis}))
            for axis, attribute in enumerate(self.vocabulary.attributes)
        }

    def if_always(self, predicted_class: int) -> "Counts":
        """The counts of the predictor that always answers `predicted_class`."""

        def moved(table: Array) -> Array:
            constant = np.zeros_like(table)
            constant[..., predicted_class] = table.sum(axis=-1)
            return constant

        bags = None if self.bags is None else moved(self.bags)
        return Counts(self.vocabulary, moved(self.instances), bags)


class Rates(NamedTuple):
    """Binomial rates as flat arrays: in each cell, `hits` of `sizes` instances."""

    hits: Array
    sizes: Array


def count_codes(codes: Array, shape: tuple[int, ...]) -> Array:
    """How often each flat index into `shape` occurs."""
    return np.bincount(codes, minlength=int(np.prod(shape))).reshape(shape)


class Tally:
    """Counts any number of models' predictions against one split's truth."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        label: Array,
        group: Mapping[str, Array],
        bag: Array | None = None,
        bag_label: Array | None = None,
    ) -> None:
        self._vocabulary = vocabulary
        self._cells = vocabulary.cells_of(label, group)
        self._bag = bag
        self._bag_label = bag_label

    def __call__(self, predicted: Array) -> Counts:
        n_classes = len(self._vocabulary.classes)
        shape = (*self._vocabulary.cell_shape, n_classes)
        instances = count_codes(self._cells * n_classes + predicted, shape)
        if self._bag is None or self._bag_label is None:
            return Counts(self._vocabulary, instances)
        any_positive = np.bincount(self._bag, predicted, len(self._bag_label)) > 0
        bags = count_codes(self._bag_label * 2 + any_positive, (2, 2))
        return Counts(self._vocabulary, instances, bags)
