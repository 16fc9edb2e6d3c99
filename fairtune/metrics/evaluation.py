"""What a metric is computed from: one model's results on one split."""

from dataclasses import dataclass
from functools import cached_property

from fairtune.counts import UNKNOWN, Array, Counts
from fairtune.scores import Scores


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """One model's results on one split: the argument of a `Metric`'s functions.

    Classes and groups are indices into `counts.vocabulary`. Of two classes, 1 is the positive one.
    The counts are always there; the arrays by row only for a metric that needs "rows" or "scores".
    If it needs "labels" too, they leave out the rows that have none. For example::

        def false_alarms(results: fairtune.Evaluation) -> float:
            return results.confusion[0, 1] / results.confusion[0].sum()
    """

    counts: Counts
    train_counts: Array | None = None
    """How many train rows there are, by each attribute's group and then by class."""
    scores: Scores | None = None
    attribute: str | None = None
    """The protected attribute in question, for a metric that is `by_attribute`."""
    worst_of: tuple[str, ...] = ()
    """The attributes whose worst figure is wanted, for an interval that allows for that."""
    labelled_only: bool = False
    """Whether the arrays by row leave out rows without a label, as for a metric that needs it."""

    @cached_property
    def confusion(self) -> Array:
        """The number of labelled rows, by true class and predicted class."""
        return self._summed(self.counts.instances, None)[:-1]

    @cached_property
    def has_labels(self) -> bool:
        """Whether any row has a label."""
        return bool(self.confusion.any())

    @cached_property
    def by_group(self) -> Array:
        """The number of rows by group, true class and predicted class.

        The last true class stands for the rows that have no label.
        """
        return self._summed(self.counts.instances, self._attribute)

    @property
    def train_by_group(self) -> Array:
        """The number of labelled train rows, by group and class."""
        if self.train_counts is None:
            raise ValueError("train's counts are given only to a metric that needs 'train'")
        return self._summed(self.train_counts, self._attribute)[:, :-1]

    @property
    def label(self) -> Array:
        """Each row's true class. Unless the metric needs "labels", it is -1 where there is none."""
        return self._shown(self._rows.truth.label)

    @property
    def group(self) -> Array:
        """Each row's group."""
        return self._shown(self._rows.truth.group[self._attribute])

    @property
    def predicted(self) -> Array:
        """Each row's predicted class."""
        return self._shown(self._rows.predicted)

    @property
    def score(self) -> Array:
        """Each row's score for the second of two classes, or else the scores by (row, class)."""
        if self.scores is None or self.scores.score is None:
            raise ValueError("scores are given only to a metric that needs 'scores'")
        return self._shown(self.scores.score)

    @cached_property
    def each_attribute(self) -> list["Evaluation"]:
        """The same results, once for each protected attribute."""
        attributes = tuple(self.counts.vocabulary.attributes)
        return [self.for_attribute(each, attributes) for each in attributes]

    def for_attribute(self, attribute: str, worst_of: tuple[str, ...] = ()) -> "Evaluation":
        """The same results, for that attribute."""
        among = worst_of or (attribute,)
        return Evaluation(
            self.counts, self.train_counts, self.scores, attribute, among, self.labelled_only
        )

    @property
    def _rows(self) -> Scores:
        if self.scores is None:
            raise ValueError("rows are given only to a metric that needs 'rows' or 'scores'")
        return self.scores

    @property
    def _attribute(self) -> str:
        if self.attribute is None:
            raise ValueError("groups are given only to a metric with by_attribute=True")
        return self.attribute

    def _shown(self, by_row: Array) -> Array:
        return by_row[self._rows.truth.label != UNKNOWN] if self.labelled_only else by_row

    def _summed(self, table: Array, kept: str | None) -> Array:
        attributes = enumerate(self.counts.vocabulary.attributes)
        summed: Array = table.sum(axis=tuple(axis for axis, name in attributes if name != kept))
        return summed
