"""Trials as `pareto` shows them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairtune.metrics import Interval, Metric, Metrics
from fairtune.selection.evaluations import intervals_on_test
from fairtune.selection.fronts import is_constant
from fairtune.selection.trials import Trial
from fairtune.store.rows import Row
from fairtune.store.rule_log import model_id_of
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
    rule: dict[str, Any] | None = None
    """The decision rule that the figures are of, if any."""
    model_id: str | None = None
    """What `export --run` takes. A trial without a rule has one only once a seed is chosen."""

    def is_same_as(self, other: "Candidate") -> bool:
        """Whether both are one trial, under one rule or none."""
        return (self.study, self.trial, self.rule) == (other.study, other.trial, other.rule)

    @property
    def swept_settings(self) -> dict[str, Any]:
        return {key: self.params[key] for key in self.swept}


@dataclass(frozen=True, kw_only=True)
class Chosen(Candidate):
    """The chosen trial, and the run of it to take."""

    run_id: str
    seed: int

    @classmethod
    def of(cls, candidate: Candidate, row: Row) -> "Chosen":
        chosen = {"model_id": model_id_of(row), "run_id": row["run_id"], "seed": row["seed"]}
        return cls(**vars(candidate) | chosen)


def candidates_of(
    trials: Sequence[Trial], stored: Snapshot, metrics: Mapping[str, Metric]
) -> list[Candidate]:
    """The trials as they are shown, with test intervals for these metrics."""
    # In one pass over the table of counts, instead of one for each run.
    stored.counts(row["run_id"] for trial in trials for row in trial.rows)
    return [
        Candidate(
            study=trial.study.name,
            trial=trial.number,
            n_seeds=len(trial.rows),
            params=trial.settings,
            val=dict(trial.val),
            test=dict(trial.test),
            test_interval=intervals_on_test(
                stored,
                trial.rows,
                [each for name, each in metrics.items() if trial.test.get(name) is not None],
            ),
            swept=list(trial.study.space),
            constant=is_constant(trial),
            deployable=trial.rows[0]["deployable"],
            rule=trial.rule.to_json() if trial.rule else None,
            model_id=model_id_of(trial.rows[0]) if trial.rule else None,
        )
        for trial in trials
    ]
