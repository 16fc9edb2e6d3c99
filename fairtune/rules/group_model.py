"""Training the model that guesses a row's protected groups from its features. It sees no label."""

import numpy as np

from fairtune.core.counts import Array
from fairtune.data.dataset import Dataset
from fairtune.model.trees import GroupModel, tree_columns, tree_matrix

_MOST_ROWS = {"train": 200_000, "val": 30_000}
_MOST_ROUNDS = 150
_ROUNDS_WITHOUT_GAIN = 5
_SETTINGS = {
    "learning_rate": 0.15,
    "num_leaves": 24,
    # A rare group has so little curvature that its leaves would run away.
    "lambda_l2": 10,
    "max_delta_step": 5,
    "cat_smooth": 30,
    "deterministic": True,
    "force_row_wise": True,
    "verbose": -1,
    # Threads that wait by spinning would slow a sweep that starts meanwhile.
    "num_threads": 1,
}


def train_group_model(data: Dataset) -> GroupModel:
    """Boost trees for each attribute on train, until they stop gaining on val."""
    import lightgbm

    def sample(split: str) -> tuple[Array, Array]:
        order = np.random.default_rng(0).permutation(len(data[split].y))
        rows = np.sort(order[: _MOST_ROWS[split]])
        return rows, tree_matrix(data.table_rows(split), data.preprocessing)[rows]

    samples = {split: sample(split) for split in _MOST_ROWS}
    columns, model = tree_columns(data.preprocessing), {}
    for attribute, groups in data.vocabulary.attributes.items():
        train, val = (
            lightgbm.Dataset(x, data[split].group[attribute][rows], **columns)
            for split, (rows, x) in samples.items()
        )
        many = {"objective": "multiclass", "num_class": len(groups)}
        booster = lightgbm.train(
            _SETTINGS | (many if len(groups) > 2 else {"objective": "binary"}),
            train,
            _MOST_ROUNDS,
            valid_sets=[val],
            callbacks=[
                lightgbm.early_stopping(_ROUNDS_WITHOUT_GAIN, verbose=False, min_delta=1e-4)
            ],
        )
        model[attribute] = booster.model_to_string()
    return model
