"""A trial's runs, taken together over its seeds."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairtune.metrics import mean_over_seeds
from fairtune.rules.rule import Rule
from fairtune.spec.model import StudySpec
from fairtune.store.rows import COMPLETE, STOPPED, Row, metrics_of, param_column
from fairtune.store.rule_log import RULE


@dataclass(frozen=True, eq=False)
class Trial:
    """One point of a study's space, with a row for each seed."""

    study: StudySpec
    rows: Sequence[Row]
    is_single_run: bool = False

    @property
    def number(self) -> int:
        return int(self.rows[0]["trial"])

    @property
    def rule(self) -> Rule | None:
        """The decision rule, if this is one run with one."""
        return self.rows[0].get(RULE)

    @cached_property
    def is_complete(self) -> bool:
        """Whether every seed is. A mean over only the seeds that survived would flatter it."""
        done = {row["seed"] for row in self.rows if row["status"] == COMPLETE}
        return self.is_single_run or done.issuperset(self.study.seeds)

    @property
    def is_stopped(self) -> bool:
        return any(row["status"] == STOPPED for row in self.rows)

    @property
    def is_scored_unevenly(self) -> bool:
        """Whether its seeds had different val or test data, as a user's trainer may give them."""
        return len(self.rows) > 1 and len({row["scored_instances"] for row in self.rows}) > 1

    @cached_property
    def settings(self) -> dict[str, Any]:
        keys = [*self.study.space, *self.study.settings]
        return {key: self.rows[0].get(param_column(key)) for key in keys}

    @property
    def swept_settings(self) -> dict[str, Any]:
        return {key: self.rows[0].get(param_column(key)) for key in self.study.space}

    @cached_property
    def val(self) -> "Means":
        return Means(self.rows, "val")

    @cached_property
    def test(self) -> "Means":
        return Means(self.rows, "test")

    def runs(self) -> list["Trial"]:
        """Each seed as a trial of its own: a certificate is about one trained model."""
        if len(self.rows) == 1 and self.is_complete:
            return [self]
        return [Trial(self.study, [row], is_single_run=True) for row in self.rows]

    def spread(self, column: str) -> float | None:
        """The sample standard deviation over seeds, which one seed leaves undefined."""
        values = [row[column] for row in self.rows if row.get(column) is not None]
        return statistics.stdev(values) if len(values) == len(self.rows) > 1 else None


class Means(Mapping[str, float | None]):
    """A split's metrics over seeds, each worked out when asked for: most never are."""

    __slots__ = ("_known", "_rows", "_split")

    def __init__(self, rows: Sequence[Row], split: str) -> None:
        self._rows = rows
        self._split = split
        self._known: dict[str, float | None] = {}

    def __getitem__(self, metric: str) -> float | None:
        column, rows = f"{self._split}_{metric}", self._rows
        first: float | None = rows[0][column]
        if len(rows) == 1:
            return first
        if metric not in self._known:
            self._known[metric] = mean_over_seeds([row.get(column) for row in rows])
        return self._known[metric]

    def __iter__(self) -> Iterator[str]:
        return iter(metrics_of(self._rows[0], self._split))

    def __len__(self) -> int:
        return len(metrics_of(self._rows[0], self._split))


def by_study(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    """Group trials by their study's name."""
    grouped = defaultdict(list)
    for trial in trials:
        grouped[trial.study.name].append(trial)
    return grouped


def in_grid_order(trials: Sequence[Trial]) -> list[Trial]:
    """Sort one grid study's trials. Their numbers don't give the order once the grid has grown."""
    places = {
        key: {value: place for place, value in enumerate(dimension.grid())}
        for key, dimension in trials[0].study.space.items()
    }
    return sorted(
        trials,
        key=lambda trial: [places[key][value] for key, value in trial.swept_settings.items()],
    )


def with_most_seeds(trials: Sequence[Trial]) -> list[Trial]:
    """The trials, but for those whose repeat under `best_seeds` is there with more seeds."""
    repeated = {
        (trial.study.best_of, repr(trial.swept_settings)): len(trial.rows)
        for trial in trials
        if trial.study.best_of and trial.is_complete
    }
    return [
        trial
        for trial in trials
        if not repeated
        or len(trial.rows) >= repeated.get((trial.study.name, repr(trial.swept_settings)), 0)
    ]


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
