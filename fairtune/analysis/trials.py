"""A trial's runs, taken together over its seeds."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairtune.metrics import Metrics, mean_over_seeds
from fairtune.spec.model import StudySpec
from fairtune.store.rows import COMPLETE, Row, metrics_of, param_column


@dataclass(frozen=True, eq=False)
class Trial:
    study: StudySpec
    rows: Sequence[Row]
    is_single_run: bool = False

    @property
    def number(self) -> int:
        return int(self.rows[0]["trial"])

    @property
    def is_complete(self) -> bool:
        """Only then does it count: a mean over the seeds that survived would flatter it."""
        done = {row["seed"] for row in self.rows if row["status"] == COMPLETE}
        return self.is_single_run or done.issuperset(self.study.seeds)

    @cached_property
    def settings(self) -> dict[str, Any]:
        keys = [*self.study.space, *self.study.settings]
        return {key: self.rows[0].get(param_column(key)) for key in keys}

    @cached_property
    def val(self) -> Metrics:
        return self._means("val")

    @cached_property
    def test(self) -> Metrics:
        return self._means("test")

    def runs(self) -> list["Trial"]:
        """Each seed as a trial of its own: a certificate is about one trained model."""
        return [Trial(self.study, [row], is_single_run=True) for row in self.rows]

    def spread(self, column: str) -> float | None:
        """The sample standard deviation over seeds, which one seed leaves undefined."""
        values = [row[column] for row in self.rows if row.get(column) is not None]
        return statistics.stdev(values) if len(values) == len(self.rows) > 1 else None

    def _means(self, split: str) -> Metrics:
        seeds = [metrics_of(row, split) for row in self.rows]
        return {name: mean_over_seeds(seed.get(name) for seed in seeds) for name in seeds[0]}


def by_study(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    grouped = defaultdict(list)
    for trial in trials:
        grouped[trial.study.name].append(trial)
    return grouped


def trials_of(rows: Iterable[Row], studies: Mapping[str, StudySpec]) -> list[Trial]:
    """The trials of these studies that have any row, in the studies' order."""
    grouped: dict[str, dict[int, list[Row]]] = {name: defaultdict(list) for name in studies}
    for row in rows:
        if row["study"] in grouped:
            grouped[row["study"]][row["trial"]].append(row)
    return [
        Trial(studies[name], numbered[number])
        for name, numbered in grouped.items()
        for number in sorted(numbered)
    ]
