"""FMIL learns from weighted rows as from repeated ones, and evens out the groups that count."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fairtune.core.counts import Criteria, Vocabulary
from fairtune.data.bags import label_bags
from fairtune.data.dataset import SPLITS, Dataset, Split
from fairtune.trainers.fmil.batches import BagBatches
from fairtune.trainers.fmil.settings import FmilSettings
from fairtune.trainers.fmil.trainer import train
from fairtune.trainers.protocol import Job

BAGS, SIZE = 40, 3
VOCABULARY = Vocabulary(("no", "yes"), {"sex": ("f", "m"), "age": ("young", "mid", "old")})


def data_of(bags, weight=None, vocabulary=VOCABULARY):
    """These of a fixed set of bags, where one may come several times."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(BAGS * SIZE, 3))
    group = {"sex": (x[:, 1] > 0) * 1, "age": rng.integers(3, size=len(x))}
    rows = (SIZE * bags[:, None] + np.arange(SIZE)).ravel()
    y, bag = (x[rows, :2].sum(axis=1) > 1) * 1, np.arange(len(rows)) // SIZE
    group = {name: codes[rows] for name, codes in group.items()}
    codes = np.empty((len(rows), 0), np.int32)
    split = Split(x[rows], y, group, bag, label_bags(bag, y), codes, weight=weight)
    return Dataset(dict.fromkeys(SPLITS, split), vocabulary, categories=1)


@pytest.mark.parametrize(
    "settings",
    [
        {"pooling": "max"},
        {"pooling": "noisy_or", "constraint": "eo", "lambda": 0.55},
        {"method": "fattmil"},
        {"method": "freg", "constraint": "eo"},
        {"method": "faab"},
    ],
    ids=str,
)
def test_a_weight_acts_as_that_many_copies(settings):
    def trained(data):
        run = FmilSettings(**settings, epochs=5, hidden=4, lr=0.05, batch_size=1000)
        return train(Job(data, [run], seed=0))[0].weights["hidden.weight"]

    # These weights add up without rounding, which would break ties between groups.
    bags, copies = np.arange(BAGS), np.resize([0, 1, 3, 4], BAGS)
    weighted = trained(data_of(bags, weight=copies.repeat(SIZE) / 1024))
    np.testing.assert_allclose(weighted, trained(data_of(bags.repeat(copies))), atol=1e-7)
    assert not np.allclose(weighted, trained(data_of(bags)), atol=1e-3)


def test_penalties_are_over_the_combinations_that_are_compared():
    criteria = Criteria(intersect=True, left_out=(("sex & age", "f & young"),))
    data = data_of(np.arange(BAGS), vocabulary=replace(VOCABULARY, criteria=criteria))
    [batch] = BagBatches(data, BAGS, seed=0, device="cpu")
    [groups] = batch.groups
    sizes = data.train_counts().sum(axis=-1).ravel()
    assert torch.equal(groups.sum(dim=0).long(), torch.tensor(sizes[1:]))
