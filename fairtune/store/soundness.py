"""Checking that a trained run can be stored, and that its model is the one that was scored."""

import json
from collections.abc import Mapping

import numpy as np

from fairtune.data.dataset import Dataset
from fairtune.errors import cause, quoted
from fairtune.spec.runs import RunSpec
from fairtune.store.artifacts import about_model
from fairtune.trainers.protocol import Trained
from fairtune.trainers.registry import BUILT_IN

# A score this close to the threshold may fall on either side by rounding.
_ROUNDING = 1e-5


def fault_in(run: RunSpec, trained: Trained, data: Dataset) -> str | None:
    """Why the run must count as failed, if it must."""
    for split, scores in trained.scores.items():
        if scores.score is not None and not np.isfinite(scores.score).all():
            return f"some of its {split} scores are infinite or not a number"
    if mistake := mistake_in_weights(trained.weights):
        return f"the trainer returned {mistake}"
    if run.trainer.load and not trained.weights:
        return "its trainer has a `load`, but it returned no weights"
    is_table = data.splits and data["val"].codes is not None
    if is_table and run.trainer.load and run.trainer.name not in BUILT_IN:
        return _fault_in_reloading(run, trained, data)
    return None


def mistake_in_weights(weights: object) -> str | None:
    """What keeps a model's weights from being stored, if anything."""
    if not isinstance(weights, Mapping):
        return f"a value of type {type(weights).__name__} as weights, in place of a dict of arrays"
    for name, array in weights.items():
        if not isinstance(name, str) or np.asarray(array).dtype.kind not in "biuf":
            return f"the weights {quoted(name)}, which are no array of numbers named by text"
    return None


def _fault_in_reloading(run: RunSpec, trained: Trained, data: Dataset) -> str | None:
    """A difference between the scored model and the one that `load` makes, as an export would."""
    assert run.trainer.load
    weights = {name: np.asarray(array) for name, array in trained.weights.items()}
    try:
        predictor = run.trainer.load(weights, json.loads(json.dumps(about_model(run, data))))
        margin = np.asarray(predictor.scores(data.table_rows("val")), float) - predictor.threshold
    except Exception as error:
        return (
            f"its trainer's `load`, or the predictor's scores or threshold, raised {cause(error)}"
        )
    predicted = trained.scores["val"].predicted
    if margin.shape != predicted.shape:
        return f"its predictor's scores have the shape {margin.shape}; give one for each row"
    if differing := np.count_nonzero(((margin >= 0) != predicted) & ~(abs(margin) < _ROUNDING)):
        return (
            f"its predictor classes {differing:,} of {len(margin):,} val rows otherwise than its "
            "scores do, so an export would be another model; use one threshold for both"
        )
    return None
