"""What decision rules are fitted for: a metric to make best, within bounds on others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairtune.core.counts import Array, Vocabulary
from fairtune.metrics import Direction, Evaluation, Metric
from fairtune.metrics.measuring import parts_of


def can_be_fitted(metric: Metric) -> bool:
    """Whether the figure follows from counts of rows, which a fit can vary smoothly."""
    return metric.is_computed and not metric.needs_rows and "bags" not in metric.needs


@dataclass(frozen=True)
class Aim:
    """A metric, and the way in which it should go."""

    metric: Metric
    direction: Direction

    @property
    def sign(self) -> int:
        """What turns the figure into one where lower is better."""
        return 1 if self.direction == "min" else -1

    @property
    def ideal(self) -> float:
        """The end of the metric's range that it is after."""
        return self.metric.range[self.direction == "max"]

    def costs(self, results: Evaluation) -> Array:
        """The metric's terms, signed so that lower is better. NaN where they are undefined."""
        metric = self.metric
        terms = metric.terms if self.direction == metric.direction else None
        compute = terms or metric.compute
        assert compute is not None
        parts = [np.array(compute(part), float).ravel() for part in parts_of(metric, results)]
        return np.asarray(self.sign * np.concatenate(parts))


@dataclass(frozen=True)
class Goal:
    """A question's metrics, as far as they `can_be_fitted`."""

    objective: Aim
    traded: Aim | None
    """The front's other metric."""
    limits: Sequence[tuple[Aim, float]]

    @property
    def aims(self) -> list[Aim]:
        """The traded and the limited metrics, each once."""
        given = [self.traded, *(aim for aim, _ in self.limits)]
        return list({(aim.metric.name, aim.direction): aim for aim in given if aim}.values())

    def groupings(self, vocabulary: Vocabulary) -> dict[str, bool]:
        """The groupings that thresholds move with, and whether a metric splits them by class."""
        found: dict[str, bool] = {}
        finest = vocabulary.finest_groupings
        # Thresholds by combination move each attribute's groups too, unless some are left out.
        plain = finest if vocabulary.compared(finest[0]).all() else tuple(vocabulary.groupings)
        for metric in (aim.metric for aim in (self.objective, *self.aims)):
            named = [metric.attribute] if metric.attribute else plain
            for grouping in named if metric.by_attribute else ():
                found[grouping] = found.get(grouping, False) or "labels" in metric.needs
        return found
