"""Fitting an estimator, as a user's function would."""

from functools import partial

import numpy as np

from fairtune.core.counts import UNKNOWN
from fairtune.data.dataset import HELD_OUT
from fairtune.trainers.estimators.settings import EstimatorSettings
from fairtune.trainers.own.interface import Predictions, Run
from fairtune.trainers.own.predictor import with_every_class
from fairtune.trainers.own.trainer import train_with
from fairtune.trainers.protocol import Job, Outcome


def train(job: Job[EstimatorSettings]) -> list[Outcome]:
    """Fit one run's estimator on train's labelled rows, and keep it."""
    [settings] = job.settings
    return [train_with(partial(_fit, settings), job, settings.code)]


def _fit(settings: EstimatorSettings, run: Run) -> dict[str, Predictions]:
    estimator, train = settings.new_estimator(run.seed), run.data["train"]
    is_known = train.y != UNKNOWN
    rows = slice(None) if is_known.all() else is_known
    weights = {} if train.weight is None else {"sample_weight": train.weight[rows]}
    estimator.fit(train.x[rows], train.y[rows], **weights)
    run.keep(estimator)

    def predictions(split: str) -> Predictions:
        output = np.asarray(estimator.predict_proba(run.data[split].x))
        known = getattr(estimator, "classes_", None)
        score = with_every_class(output, known, len(train.classes))
        # At 0.5 the first class wins, as in scikit-learn's `predict`.
        return Predictions(
            score=score, predicted=score[:, 1] > 0.5 if score.shape[1:] == (2,) else None
        )

    return {split: predictions(split) for split in HELD_OUT}
