"""Where the bias features b come from: a frozen bias-capturing model, or a label's projection."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fairtune.counts import Array
from fairtune.trainers.badd.fitting import fit, for_all_rows
from fairtune.trainers.badd.network import (
    CHANNELS,
    ConvNet,
    load_weights,
    seeded_network,
    weights_of,
)
from fairtune.trainers.badd.settings import POOLED_LAYER, BaddSettings
from fairtune.trainers.protocol import Job, Weights

BiasOfRows = Callable[[Tensor], Tensor | None]

# Keeps the bias model's and the projection's draws apart from the main model's with the same seed.
_SEED_OFFSET = 0x9E3779B9


def bias_values(job: Job[BaddSettings]) -> int:
    [values] = job.data.vocabulary.attributes.values()
    return len(values)


def bias_labels(job: Job[BaddSettings], split: str) -> Tensor:
    """A split's bias labels as the trainer knows them: train's carry the `bias_noise`."""
    [labels] = job.data[split].group.values()
    if split == "train":
        labels = corrupt(labels, job.settings[0].bias_noise, bias_values(job), job.data.seed)
    return torch.tensor(labels, device=job.device)


def corrupt(labels: Array, share: float, values: int, seed: int) -> Array:
    """Replace that share of the labels by another value. A larger share extends a smaller one."""
    rng = np.random.default_rng([seed, _SEED_OFFSET])
    is_replaced = rng.permutation(len(labels)) < round(share * len(labels))
    return np.where(is_replaced, (labels + rng.integers(1, values, len(labels))) % values, labels)


def train_bias_model(job: Job[BaddSettings]) -> Weights:
    """Its recipe is fixed, so that runs which differ in batch size or learning rate share it."""
    model = _untrained_bias_model(job)
    images = torch.tensor(job.data["train"].x, device=job.device)
    labels = bias_labels(job, "train")
    losses = fit(
        model.parameters(),
        lambda rows: functional.cross_entropy(model(images[rows]), labels[rows]),
        rows=len(images),
        batch_size=128,
        epochs=job.settings[0].bias_epochs,
        lr=1e-3,
        schedule="constant",
        weight_decay=1e-4,
        seed=job.seed + _SEED_OFFSET,
        device=job.device,
    )
    for epoch, loss in enumerate(losses, start=1):
        job.on_epoch(epoch, [{"bias_model_loss": loss}])
    return weights_of(model)


def _untrained_bias_model(job: Job[BaddSettings]) -> ConvNet:
    seed = job.seed + _SEED_OFFSET
    return seeded_network(seed, job.device, job.settings[0].backbone, bias_values(job))


class BiasSource(Protocol):
    def features(self, images: Tensor, labels: Tensor) -> BiasOfRows:
        """A function from row numbers of these images to their scaled bias features."""

    def weights(self) -> Weights: ...


class CapturedBias:
    """The bias model's own output at the block where it joins the main model."""

    def __init__(self, job: Job[BaddSettings]) -> None:
        self._settings = job.settings[0]
        self._model = _untrained_bias_model(job).eval().requires_grad_(False)
        load_weights(self._model, job.shared or train_bias_model(job))

    def features(self, images: Tensor, labels: Tensor) -> BiasOfRows:
        def compute(rows: Tensor) -> Tensor:
            captured = self._model.block_output(images[rows], self._settings.layer)
            return captured * self._settings.bias_scale

        # Earlier blocks' maps are too large to keep for a whole data set.
        if self._settings.layer < POOLED_LAYER:
            return compute
        return for_all_rows(compute, images).__getitem__

    def weights(self) -> Weights:
        return weights_of(self._model)


class ProjectedBias:
    """A fixed unit-normal vector for each bias label, the same at every position."""

    def __init__(self, job: Job[BaddSettings]) -> None:
        settings = job.settings[0]
        generator = torch.Generator().manual_seed(job.seed + _SEED_OFFSET)
        shape = (bias_values(job), CHANNELS[settings.layer - 1], 1, 1)
        self._vectors = torch.randn(shape, generator=generator).to(job.device)
        self._scale = settings.bias_scale

    def features(self, images: Tensor, labels: Tensor) -> BiasOfRows:
        return lambda rows: self._vectors[labels[rows]] * self._scale

    def weights(self) -> Weights:
        return {"projection": self._vectors.cpu().numpy()}


BIAS_SOURCES: dict[str, Callable[[Job[BaddSettings]], BiasSource]] = {
    "model": CapturedBias,
    "projection": ProjectedBias,
}
