"""Turning what a trainer returned into what the store keeps."""

import time
from dataclasses import dataclass
from typing import Any

from fairtune.data.dataset import SHOWN, Dataset
from fairtune.engine.worker import PackResult
from fairtune.search.study import Request
from fairtune.spec.runs import RunSpec
from fairtune.store.rows import COMPLETE, FAILED, STOPPED, Row, param_column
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
    return own | {column: value for column, value in result.items() if column not in own}


def curve_rows(run: RunSpec, trained: Trained) -> list[Row]:
    return [
        {"run_id": run.id, "epoch": epoch, **figures}
        for epoch, figures in enumerate(trained.curve, start=1)
    ]


def about_model(run: RunSpec, facts: DataFacts) -> dict[str, Any]:
    return {"trainer": run.trainer, "settings": run.settings, "seed": run.seed, **facts.about}
