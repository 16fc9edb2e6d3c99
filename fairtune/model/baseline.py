"""An exported model's figures on test, for a later audit to compare with. None is from audit."""

from typing import NamedTuple

from pydantic import BaseModel

from fairtune.core.counts import Counts
from fairtune.core.scores import Scores
from fairtune.data.dataset import Dataset
from fairtune.metrics import Interval
from fairtune.metrics.by_group import RATES, figures_by_group
from fairtune.model.seen_rows import SeenRows

BASELINE_KEY = "baseline"
"""In the metadata of `MLmodel`."""


class Figure(NamedTuple):
    """A figure and its 95% interval."""

    value: float
    interval: Interval | None = None


class GroupBaseline(BaseModel):
    """One group's rows in test, and its rates by their metric's name."""

    rows: int
    rates: dict[str, Figure]


class Baseline(BaseModel):
    """What was known of a model when it was exported."""

    metrics: dict[str, Figure]
    groups: dict[str, dict[str, GroupBaseline]]
    blank: dict[str, float] = {}
    """For each number that train has gaps in, their share."""
    data_contents: str | None = None
    """The hash of the sweep's data."""
    seen: SeenRows | None = None
    """None if the data wasn't at hand, and in models of format 2."""

    @property
    def rows(self) -> int:
        return sum(each.rows for each in next(iter(self.groups.values())).values())


def group_baselines(counts: Counts, scores: Scores | None) -> dict[str, dict[str, GroupBaseline]]:
    """Each group's rows and rates. With the `scores`, the intervals allow for clusters."""
    return {
        grouping: {
            name: GroupBaseline(
                rows=group.rows,
                rates={
                    rate: Figure(value, group.intervals[rate])
                    for rate, value in group.metrics.items()
                    if value is not None
                },
            )
            for name, group in figures_by_group([*RATES.values()], counts, grouping, scores).items()
        }
        for grouping in counts.vocabulary.groupings
    }


def blank_shares(data: Dataset) -> dict[str, float]:
    """For each number that train has gaps in, their share."""
    flags = data["train"].x[:, len(data.preprocessing["means"]) :]
    return dict(zip(data.preprocessing["flagged"], flags.mean(axis=0).tolist(), strict=True))
