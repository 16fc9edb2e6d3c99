"""Boosting one run's trees, until the loss on val stops falling."""

from typing import Any

import lightgbm
import numpy as np

from fairtune.core.counts import Array
from fairtune.data.dataset import HELD_OUT, Dataset
from fairtune.metrics import Metrics
from fairtune.model.trees import TreesPredictor, as_weights, tree_columns, tree_matrix
from fairtune.trainers.protocol import Job, Outcome, Trained
from fairtune.trainers.trees.losses import Loss, ManyClasses, NoisyOr, TwoClasses
from fairtune.trainers.trees.settings import TreesSettings

ROUNDS_AN_EPOCH = 10
# A leaf of rare labels has next to no curvature, so Newton's step would overshoot without end.
_LARGEST_STEP = 5.0


def train(job: Job[TreesSettings]) -> list[Outcome]:
    """Train one run, and score the held-out rows by the model as it is stored."""
    [settings], data = job.settings, job.data
    boosting = _Boosting(job)
    curve: list[Metrics] = []
    best_round, best_loss = 0, np.inf
    for number in range(1, settings.rounds + 1):
        boosting.add_round()
        if not settings.patience:
            best_round = number
        elif (loss := boosting.val_loss()) < best_loss:
            best_round, best_loss = number, loss
        elif number - best_round >= settings.patience:
            break
        if number % ROUNDS_AN_EPOCH == 0:
            curve.append(boosting.figures())
            job.on_epoch(len(curve), curve[-1:])
    weights = as_weights(boosting.trees(best_round), boosting.start)
    predictor = TreesPredictor(weights, {"preprocessing": data.preprocessing}, job.threads)
    scores = {
        name: data.truth(name).scored(predictor.scores(data.table_rows(name))) for name in HELD_OUT
    }
    return [Trained(scores, curve[: best_round // ROUNDS_AN_EPOCH], weights, best_round)]


class _Boosting:
    """LightGBM's booster, on a loss of ours."""

    def __init__(self, job: Job[TreesSettings]) -> None:
        [settings], data = job.settings, job.data
        self._train, self._val = (_loss(settings, data, name) for name in ("train", "val"))
        self._reads_val = settings.patience > 0
        self.start = self._train.start()
        parameters = _parameters(settings, job.seed, job.threads) | {"num_class": len(self.start)}

        def binned(name: str, loss: Loss, like: lightgbm.Dataset | None) -> lightgbm.Dataset:
            return lightgbm.Dataset(
                tree_matrix(data.table_rows(name), data.preprocessing)[loss.rows],
                reference=like,
                params=parameters,
                **tree_columns(data.preprocessing),
            )

        rows = binned("train", self._train, None)
        self._booster = lightgbm.Booster(parameters, rows)
        if self._reads_val:
            self._booster.add_valid(binned("val", self._val, rows), "val")

    def add_round(self) -> None:
        self._booster.update(fobj=lambda added, _: self._train.derivatives(added + self.start))

    def val_loss(self) -> float:
        return float(self._booster.eval_valid(self._measure(self._val))[0][2])

    def figures(self) -> Metrics:
        train_loss = float(self._booster.eval_train(self._measure(self._train))[0][2])
        return {
            "train_loss": train_loss,
            **({"val_loss": self.val_loss()} if self._reads_val else {}),
        }

    def trees(self, rounds: int) -> str:
        """The model after so many rounds, as LightGBM's text."""
        return self._booster.model_to_string(num_iteration=rounds)

    def _measure(self, loss: Loss) -> Any:
        def measure(added: Array, rows: lightgbm.Dataset) -> tuple[str, float, bool]:
            return "loss", loss.value(added + self.start), False

        return measure


def _loss(settings: TreesSettings, data: Dataset, split: str) -> Loss:
    if settings.learn_from == "bags":
        return NoisyOr(data[split])
    classes = len(data.vocabulary.classes)
    return (TwoClasses if classes == 2 else ManyClasses)(data[split], classes)


def _parameters(settings: TreesSettings, seed: int, threads: int) -> dict[str, Any]:
    return {
        "objective": "none",
        "metric": "none",
        "num_leaves": settings.leaves,
        "learning_rate": settings.lr,
        "min_data_in_leaf": settings.min_leaf,
        # LightGBM's 100 would leave the categories of a small table unused.
        "min_data_per_group": settings.min_leaf,
        "lambda_l2": settings.l2,
        "feature_fraction_bynode": settings.column_share,
        "cat_l2": settings.category_l2,
        "cat_smooth": settings.category_smoothing,
        "max_delta_step": _LARGEST_STEP,
        "feature_pre_filter": False,
        # LightGBM's seed is a signed 32-bit number.
        "seed": seed % 2**31,
        "deterministic": True,
        # By column, sums don't depend on the number of threads.
        "force_col_wise": True,
        "num_threads": threads,
        "verbosity": -1,
    }
