"""The FMIL runs that the benchmarks time: the default settings, over the space `fmil-rd`."""

import numpy as np

from fairtune.data.dataset import Dataset
from fairtune.trainers.fmil.settings import FmilSettings
from fairtune.trainers.fmil.trainer import train
from fairtune.trainers.protocol import Job, Trained


def train_pack(data: Dataset, members: int, epochs: int, device: str) -> None:
    rng = np.random.default_rng(0)
    settings = [
        FmilSettings(
            epochs=epochs,
            alpha=rng.uniform(0.1, 1),
            threshold=rng.uniform(0.3, 0.9),
            pooling="max" if member % 2 else "noisy_or",
        )
        for member in range(members)
    ]
    for outcome in train(Job(data, settings, seed=0, device=device)):
        if not isinstance(outcome, Trained):
            raise RuntimeError(f"a run didn't finish: {outcome}")
