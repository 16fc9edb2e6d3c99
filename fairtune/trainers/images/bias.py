"""BAdd's bias features b: from frozen bias-capturing models, or the labels' projections.

Each protected attribute has its own, and b is their sum.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from fairtune.core.tensors import Weights
from fairtune.model.images.architecture import POOLED_LAYER
from fairtune.model.images.networks import Network, load_weights, on_device, weights_of
from fairtune.trainers.images.building import blank_network, load_stages, starting_network
from fairtune.trainers.images.fitting import Fit, adam, batch_sizes
from fairtune.trainers.images.labels import SEED_OFFSET, Labels
from fairtune.trainers.images.method import ImageMethod
from fairtune.trainers.images.pixels import OfBatch, Pixels, TrainingImages
from fairtune.trainers.images.placing import sent
from fairtune.trainers.images.run import ImageRun
from fairtune.trainers.images.weight_files import path_of

_BATCH_SIZE = 128
_MOST_BYTES_KEPT = 2**29


def train_bias_models(
    run: ImageRun, epochs: int, steps: int, lr: float, balanced: bool = False
) -> Weights:
    """Train a network to predict each protected attribute, for at least these epochs and steps.

    They have a recipe of their own, so that runs which differ in batch size or lr share them.
    `balanced` draws every (class, bias) cell equally often, so that the class is no help to them.
    """
    # An epoch of a small set is too few steps to learn the bias, or to settle batch norm.
    epochs = max(epochs, math.ceil(steps / len(batch_sizes(len(run.pixels), _BATCH_SIZE))))
    chances = run.labels.balancing_weights() if balanced else None
    attributes = range(len(run.labels.values))
    return _joined([_trained(run, each, epochs, lr, chances) for each in attributes])


def _trained(
    run: ImageRun, attribute: int, epochs: int, lr: float, chances: Tensor | None
) -> Network:
    pixels, labels, seed = run.pixels, run.labels, run.seed + SEED_OFFSET + attribute
    model = starting_network(run.settings, pixels.size, labels.values[attribute], seed)
    model, images = on_device(model, run.device), TrainingImages(pixels, run.settings.augment, seed)
    optimizer = adam([model], lr, weight_decay=1e-4)

    def step(rows: Tensor) -> Tensor:
        values = labels.bias[attribute][sent(rows, run.device)]
        loss = functional.cross_entropy(model(images(rows)), values)
        return ImageMethod.minimise(loss, optimizer)

    fit = Fit(
        [optimizer],
        rows=len(pixels),
        batch_size=_BATCH_SIZE,
        epochs=epochs,
        schedule="constant",
        seed=seed,
        chances=chances,
    )
    run.expect_epochs(epochs)
    run.progress.keep(f"bias model {attribute}", model)
    run.progress.keep(f"bias images {attribute}", images)
    run.progress.keep(f"bias fit {attribute}", fit)
    for loss in fit.epochs(step):
        run.on_epoch(fit.epochs_done, [{"bias_model_loss": loss}])
        run.progress.offer()
    return model


def _prefix(index: int) -> str:
    return f"{index}." if index else ""


def _joined(models: list[Network]) -> Weights:
    return {
        _prefix(index) + name: array
        for index, model in enumerate(models)
        for name, array in weights_of(model).items()
    }


def _separated(run: ImageRun, weights: Weights) -> Iterator[Network]:
    """The inverse of `_joined`."""
    index = 0
    while (head := weights.get(f"{_prefix(index)}head.bias")) is not None:
        model = blank_network(run.settings, run.pixels.size, len(head))
        load_weights(model, {name: weights[_prefix(index) + name] for name in model.state_dict()})
        yield model
        index += 1


def _from_checkpoints(run: ImageRun, files: Sequence[str]) -> Iterator[Network]:
    for entry in files:
        model = blank_network(run.settings, run.pixels.size, classes=1)
        load_stages(model, path_of(entry))
        # The head is never used, and its random start would make equal runs' files differ.
        model.head.weight.data.zero_()
        model.head.bias.data.zero_()
        yield model


class BiasSource(Protocol):
    """Where the bias features come from."""

    def features(self, pixels: Pixels, labels: Labels, recurring: bool = False) -> OfBatch:
        """The function that gives a batch's scaled bias features.

        `recurring` promises that the same images will come again, unchanged.
        """

    def weights(self) -> Weights:
        """What a stored model needs in order to compute the features again."""


class CapturedBias:
    """The bias models' own output at the stage where it joins the main model."""

    def __init__(self, run: ImageRun, layer: int, scale: float, files: Sequence[str]) -> None:
        self._layer, self._scale = layer, scale
        models = _separated(run, run.shared) if run.shared else _from_checkpoints(run, files)
        self._models = [on_device(each, run.device).eval().requires_grad_(False) for each in models]
        self._frozen = [each.frozen().requires_grad_(False) for each in self._models]

    def features(self, pixels: Pixels, labels: Labels, recurring: bool = False) -> OfBatch:
        # Earlier stages' maps follow the augmentation, and may be too large to keep.
        if self._layer < POOLED_LAYER and not (recurring and self._fits(pixels)):
            return lambda rows, images: self._captured(images)
        kept = pixels.for_all_rows(lambda rows, images: self._captured(images).permute(0, 2, 3, 1))
        return lambda rows, images: kept.index_select(0, rows).permute(0, 3, 1, 2)

    def weights(self) -> Weights:
        return _joined(self._models)

    def _fits(self, pixels: Pixels) -> bool:
        return self._captured(pixels[torch.arange(1)]).nbytes * len(pixels) <= _MOST_BYTES_KEPT

    def _captured(self, images: Tensor) -> Tensor:
        first, *others = (each.block_output(images, self._layer) for each in self._frozen)
        return sum(others, first) * self._scale


class ProjectedBias:
    """A fixed unit-normal vector for each bias label, the same at every position."""

    def __init__(self, run: ImageRun, layer: int, scale: float) -> None:
        generator = torch.Generator().manual_seed(run.seed + SEED_OFFSET)
        channels = run.network.channels[layer - 1]
        self._vectors = [
            torch.randn((values, channels, 1, 1), generator=generator).to(run.device)
            for values in run.labels.values
        ]
        self._scale = scale

    def features(self, pixels: Pixels, labels: Labels, recurring: bool = False) -> OfBatch:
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
