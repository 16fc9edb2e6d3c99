"""Trials as `pareto` shows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fairtune.analysis.fronts import is_constant
from fairtune.analysis.intervals import Interval, intervals_over_seeds
from fairtune.analysis.trials import Trial
from fairtune.metrics import Metrics
from fairtune.store.rows import Row
from fairtune.store.snapshot import Snapshot


@dataclass(frozen=True)
class Candidate:
    """A trial, with its means over seeds."""

    study: str
    trial: int
    n_seeds: int
    params: dict[str, Any]
    val: Metrics
    test: Metrics
    test_interval: dict[str, Interval]
    """95% intervals for the metrics that were asked about."""
    swept: list[str]
    constant: bool
    deployable: bool

    @property
    def swept_settings(self) -> dict[str, Any]:
        return {key: self.params[key] for key in self.swept}


@dataclass(frozen=True)
class Chosen(Candidate):
    run_id: str
    seed: int

    @classmethod
    def of(cls, candidate: Candidate, row: Row) -> "Chosen":
        return cls(**vars(candidate), run_id=row["run_id"], seed=row["seed"])


def candidates_of(
    trials: Sequence[Trial], stored: Snapshot, metrics: Sequence[str]
) -> list[Candidate]:
    counts = stored.counts(row["run_id"] for trial in trials for row in trial.rows)
    return [
        Candidate(
            study=trial.study.name,
            trial=trial.number,
            n_seeds=len(trial.rows),
            params=trial.settings,
            val=dict(trial.val),
            test=dict(trial.test),
            test_interval=intervals_over_seeds(
                [counts[row["run_id"]]["test"] for row in trial.rows if row["run_id"] in counts],
                [metric for metric in metrics if trial.test.get(metric) is not None],
            ),
            swept=list(trial.study.space),
            constant=is_constant(trial),
            deployable=trial.rows[0]["deployable"],
        )
        for trial in trials
    ]
