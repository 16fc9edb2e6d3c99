"""Turning what a trainer returned into what the store keeps."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fairtune.data.dataset import SHOWN, Dataset
from fairtune.engine.worker import PackResult
from fairtune.search.halving import Showing
from fairtune.search.study import Request
from fairtune.spec.runs import RunSpec
from fairtune.store.rows import COMPLETE, FAILED, RUNGS, STOPPED, Row, param_column
from fairtune.trainers.protocol import Failed, Outcome, ScoredOn, Stopped, Trained


@dataclass(frozen=True)
class DataFacts:
    """What rows need to know of a data set, small enough to outlive its arrays."""

    scored_on: ScoredOn
    about: dict[str, Any]

    @classmethod
    def of(cls, data: Dataset) -> "DataFacts":
        about = {"classes": data.vocabulary.classes, "preprocessing": data.preprocessing}
        return cls(ScoredOn.of(data), about)

    def behind(self, outcome: Outcome) -> ScoredOn:
        return (isinstance(outcome, Trained) and outcome.scored_on) or self.scored_on


def result_columns(outcome: Outcome, pack: PackResult, facts: DataFacts) -> Row:
    """The part of a row that equal runs share."""
    share = max(len(pack.outcomes), 1)
    scored_on = facts.behind(outcome)
    row: Row = {
        "seconds": None if pack.seconds is None else pack.seconds / share,
        "node": pack.node,
        "device": pack.device,
        "finished": time.time(),
        "scored_instances": scored_on.instances,
        "scored_bags": scored_on.bags,
    }
    if isinstance(outcome, Failed):
        return row | {"status": FAILED, "error": outcome.error}
    if isinstance(outcome, Stopped):
        return row | {"status": STOPPED, "steps": outcome.steps}
    row |= {
        "status": COMPLETE,
        "steps": outcome.steps,
        "constant": outcome.counts["val"].is_constant,
    }
    for split in SHOWN:
        metrics = outcome.metrics(split, scored_on.train_make_up)
        row |= {f"{split}_{name}": value for name, value in metrics.items()}
    return row


def row_for(request: Request, result: Row) -> Row:
    """`result` may be the whole row of an equal run that another trial asked for."""
    run = request.run
    own = {
        "study": request.study.name,
        "trial": request.trial,
        "seed": run.seed,
        "run_id": run.id,
        "trainer": run.trainer,
        "deployable": run.params.is_deployable(),
        **{param_column(key): value for key, value in run.settings.items()},
    }
    taken = {*own, RUNGS}
    return own | {column: value for column, value in result.items() if column not in taken}


def cancelled_row(request: Request) -> Row:
    """For a seed that never starts, since its trial was stopped."""
    return row_for(
        request, {"status": STOPPED, "seconds": 0.0, "steps": 0, "finished": time.time()}
    )


def showings_text(showings: Iterable[Showing]) -> str:
    return json.dumps([[each.ladder, each.rung, each.costs] for each in showings])


def showings_in(row: Row) -> list[Showing]:
    stored = json.loads(row.get(RUNGS) or "[]")
    return [Showing(ladder, rung, row["run_id"], costs) for ladder, rung, costs in stored]


def curve_rows(run: RunSpec, trained: Trained | Stopped) -> list[Row]:
    return [
        {"run_id": run.id, "epoch": epoch, **figures}
        for epoch, figures in enumerate(trained.curve, start=1)
    ]


def about_model(run: RunSpec, facts: DataFacts) -> dict[str, Any]:
    return {"trainer": run.trainer, "settings": run.settings, "seed": run.seed, **facts.about}
