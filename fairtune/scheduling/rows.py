"""Turning what a trainer returned into what the store keeps."""

import json
import time
from collections.abc import Iterable

from fairtune.scheduling.halving import Showing
from fairtune.scheduling.worker import PackResult
from fairtune.search.study import Request
from fairtune.store.rows import RUNGS, STOPPED, Row, param_column


def pack_columns(pack: PackResult) -> Row:
    """The part of a row that a pack's runs share."""
    return {
        "seconds": None if pack.seconds is None else pack.seconds / max(len(pack.outcomes), 1),
        "node": pack.node,
        "device": pack.device,
        "finished": time.time(),
    }


def row_for(request: Request, result: Row) -> Row:
    """`result` may be the whole row of an equal run that another trial asked for."""
    run = request.run
    own = {
        "study": request.study.name,
        "trial": request.trial,
        "seed": run.seed,
        "run_id": run.id,
        "trainer": run.trainer.name,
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
