"""Where the bias features b come from: frozen bias-capturing models, or the labels' projections.

Each protected attribute has its own, and b is their sum.
"""

import math
from collections.abc import Callable, Iterator
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from fairtune.trainers.images.building import (
    blank_network,
    load_stages,
    on_device,
    starting_network,
)
from fairtune.trainers.images.fitting import Fit, batch_sizes
from fairtune.trainers.images.labels import SEED_OFFSET, Labels
from fairtune.trainers.images.network import Network, load_weights, weights_of
from fairtune.trainers.images.pixels import Pixels, TrainingImages
from fairtune.trainers.images.placing import sent
from fairtune.trainers.images.progress import Progress
from fairtune.trainers.images.settings import POOLED_LAYER, BaddSettings
from fairtune.trainers.images.weight_files import path_of
from fairtune.trainers.protocol import Job, Weights

BiasOfBatch = Callable[[Tensor, Tensor], Tensor | None]
"""From a batch's row numbers and its images to its scaled bias features."""

_BATCH_SIZE = 128
_MOST_BYTES_KEPT = 2**29

KEPT_PREFIX = "bias."
"""Marks the bias source's weights in the file of a model that needs it at inference."""


def train_bias_models(job: Job[BaddSettings], progress: Progress) -> Weights:
    """They have a recipe of their own, so that runs which differ in batch size or lr share them."""
    labels, pixels = Labels.of(job), Pixels(job.data, "train", job.device)
    attributes = range(len(labels.values))
    return _joined([_trained(job, progress, pixels, labels, each) for each in attributes])


def _trained(
    job: Job[BaddSettings], progress: Progress, pixels: Pixels, labels: Labels, attribute: int
) -> Network:
    settings, seed = job.settings[0], job.seed + SEED_OFFSET + attribute
    model = starting_network(settings, pixels.size, labels.values[attribute], seed, fused=False)
    model, images = on_device(model, job.device), TrainingImages(pixels, settings.augment, seed)
    # An epoch of a small set is too few steps to learn the bias, or to settle batch norm.
    enough = math.ceil(settings.bias_steps / len(batch_sizes(len(pixels), _BATCH_SIZE)))

    def loss_of(rows: Tensor) -> Tensor:
        values = labels.bias[attribute][sent(rows, job.device)]
        return functional.cross_entropy(model(images(rows)), values)

    fit = Fit(
        model.parameters(),
        loss_of,
        rows=len(pixels),
        batch_size=_BATCH_SIZE,
        epochs=max(settings.bias_epochs, enough),
        lr=settings.bias_lr,
        schedule="constant",
        weight_decay=1e-4,
        seed=seed,
        device=job.device,
    )
    progress.keep(f"bias model {attribute}", model)
    progress.keep(f"bias images {attribute}", images)
    progress.keep(f"bias fit {attribute}", fit)
    for loss in fit:
        job.on_epoch(fit.epochs_done, [{"bias_model_loss": loss}])
        progress.offer()
    return model


def _prefix(index: int) -> str:
    return f"{index}." if index else ""


def _joined(models: list[Network]) -> Weights:
    return {
        _prefix(index) + name: array
        for index, model in enumerate(models)
        for name, array in weights_of(model).items()
    }


def _separated(job: Job[BaddSettings], weights: Weights) -> Iterator[Network]:
    """The inverse of `_joined`."""
    index = 0
    while (head := weights.get(f"{_prefix(index)}head.bias")) is not None:
        model = _blank(job, len(head))
        load_weights(model, {name: weights[_prefix(index) + name] for name in model.state_dict()})
        yield model
        index += 1


def _blank(job: Job[BaddSettings], classes: int) -> Network:
    return blank_network(job.settings[0], job.data.preprocessing["size"], classes, fused=False)


def _from_checkpoints(job: Job[BaddSettings]) -> Iterator[Network]:
    for entry in job.settings[0].bias_checkpoint:
        model = _blank(job, classes=1)
        load_stages(model, path_of(entry))
        # The head is never used, and its random start would make equal runs' files differ.
        model.head.weight.data.zero_()
        model.head.bias.data.zero_()
        yield model


class BiasSource(Protocol):
    def features(self, pixels: Pixels, labels: Labels, recurring: bool = False) -> BiasOfBatch:
        """`recurring` promises that the same images will come again, unchanged."""

    def weights(self) -> Weights: ...


class CapturedBias:
    """The bias models' own output at the stage where it joins the main model."""

    def __init__(self, job: Job[BaddSettings], channels: int) -> None:
        self._settings = job.settings[0]
        models = _separated(job, job.shared) if job.shared else _from_checkpoints(job)
        self._models = [on_device(each, job.device).eval().requires_grad_(False) for each in models]
        self._frozen = [each.frozen().requires_grad_(False) for each in self._models]

    def features(self, pixels: Pixels, labels: Labels, recurring: bool = False) -> BiasOfBatch:
        # Earlier stages' maps follow the augmentation, and may be too large to keep.
        if self._settings.layer < POOLED_LAYER and not (recurring and self._fits(pixels)):
            return lambda rows, images: self._captured(images)
        kept = pixels.for_all_rows(lambda rows, images: self._captured(images).permute(0, 2, 3, 1))
        return lambda rows, images: kept.index_select(0, rows).permute(0, 3, 1, 2)

    def weights(self) -> Weights:
        return _joined(self._models)

    def _fits(self, pixels: Pixels) -> bool:
        return self._captured(pixels[torch.arange(1)]).nbytes * len(pixels) <= _MOST_BYTES_KEPT

    def _captured(self, images: Tensor) -> Tensor:
        first, *others = (each.block_output(images, self._settings.layer) for each in self._frozen)
        return sum(others, first) * self._settings.bias_scale


class ProjectedBias:
    """A fixed unit-normal vector for each bias label, the same at every position."""

    def __init__(self, job: Job[BaddSettings], channels: int) -> None:
        generator = torch.Generator().manual_seed(job.seed + SEED_OFFSET)
        self._vectors = [
            torch.randn((len(values), channels, 1, 1), generator=generator).to(job.device)
            for values in job.data.vocabulary.attributes.values()
        ]
        self._scale = job.settings[0].bias_scale

    def features(self, pixels: Pixels, labels: Labels, recurring: bool = False) -> BiasOfBatch:
        def projected(rows: Tensor, images: Tensor) -> Tensor:
            pairs = zip(self._vectors, labels.bias, strict=True)
            first, *others = (vectors[label[rows]] for vectors, label in pairs)
            return sum(others, first) * self._scale

        return projected

    def weights(self) -> Weights:
        return {
            f"{_prefix(index)}projection": vectors.cpu().numpy()
            for index, vectors in enumerate(self._vectors)
        }


_SOURCES: dict[str, Callable[[Job[BaddSettings], int], BiasSource]] = {
    "model": CapturedBias,
    "projection": ProjectedBias,
}


def bias_source(job: Job[BaddSettings], network: Network) -> BiasSource:
    return _SOURCES[job.settings[0].bias_source](job, network.channels[network.layer - 1])
