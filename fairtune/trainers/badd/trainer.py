"""Training one vanilla or BAdd run."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn import functional

from fairtune.counts import Counts
from fairtune.data.dataset import HELD_OUT, SPLITS
from fairtune.trainers.badd.bias import (
    BIAS_SOURCES,
    BiasOfRows,
    bias_labels,
    bias_values,
    train_bias_model,
)
from fairtune.trainers.badd.fitting import fit, for_all_rows
from fairtune.trainers.badd.network import seeded_network, weights_of
from fairtune.trainers.badd.settings import BaddSettings
from fairtune.trainers.protocol import Job, Outcome, Trained, Weights, diverged, epoch_figures
from fairtune.trainers.runtime import has_native_bfloat16

train_shared = train_bias_model


def train(job: Job[BaddSettings]) -> list[Outcome]:
    [settings] = job.settings
    run = _Run(job)
    curve = []
    for epoch, loss in enumerate(chain(run.fit_network(), run.fit_head()), start=1):
        logits = run.score("val")
        if not (math.isfinite(loss) and logits.isfinite().all()):
            return [diverged(epoch)]
        curve.append(epoch_figures(run.count("val", logits), loss=loss))
        job.on_epoch(epoch, curve[-1:])
    counts = {split: run.count(split, run.score(split)) for split in HELD_OUT}
    steps = len(curve) * math.ceil(len(job.data["train"].y) / settings.batch_size)
    return [Trained(counts, curve, run.weights(), steps)]


def balancing_weights(cell: Tensor) -> Tensor:
    """Row weights with a mean of 1 that give every occupied cell the same total."""
    weights = 1 / torch.bincount(cell)[cell]
    return weights / weights.mean()


class _Run:
    def __init__(self, job: Job[BaddSettings]) -> None:
        self._job = job
        self._settings = settings = job.settings[0]
        self._images = {name: torch.tensor(job.data[name].x, device=job.device) for name in SPLITS}
        self._labels = torch.tensor(job.data["train"].y, device=job.device)
        self._source = BIAS_SOURCES[settings.bias_source](job) if settings.adds_bias else None
        self._network = seeded_network(
            job.seed,
            job.device,
            settings.backbone,
            len(job.data.vocabulary.classes),
            settings.layer,
            concatenate=settings.adds_bias and settings.fusion != "add",
        )

    def fit_network(self) -> Iterator[float]:
        images, bias_of = self._images["train"], self._bias("train", wanted=True)
        # Scoring stays in float32, so that the saved weights give the stored counts.
        is_mixed = self._settings.mixed_precision and has_native_bfloat16(self._job.device)

        def loss_of(rows: Tensor) -> Tensor:
            with torch.autocast(self._job.device, torch.bfloat16, enabled=is_mixed):
                logits = self._network(images[rows], bias_of(rows))
                return functional.cross_entropy(logits, self._labels[rows])

        for loss in self._fit(self._network.parameters(), loss_of, self._settings.epochs):
            yield loss
            # The caller has just validated, which leaves batch norm in evaluation mode.
            self._network.train()

    def fit_head(self) -> Iterator[float]:
        """Tune the last layer alone, on cached features as inference will see them."""
        if not self._settings.head_epochs:
            return
        head, features = self._network.head, self._features("train")
        weights = torch.ones(len(features), device=features.device)
        if self._settings.head_balance:
            cell = self._labels * bias_values(self._job) + bias_labels(self._job, "train")
            weights = balancing_weights(cell)

        def loss_of(rows: Tensor) -> Tensor:
            logits = head(features[rows])
            losses = functional.cross_entropy(logits, self._labels[rows], reduction="none")
            return (losses * weights[rows]).mean()

        yield from self._fit(head.parameters(), loss_of, self._settings.head_epochs)

    @torch.no_grad()
    def score(self, split: str) -> Tensor:
        logits: Tensor = self._network.head(self._features(split))
        return logits

    def count(self, split: str, logits: Tensor) -> Counts:
        return self._job.data.tally(split)(logits.argmax(dim=1).cpu().numpy())

    def weights(self) -> Weights:
        weights = weights_of(self._network)
        if self._source is not None and self._settings.keeps_bias:
            weights |= {f"bias.{name}": array for name, array in self._source.weights().items()}
        return weights

    def _features(self, split: str) -> Tensor:
        self._network.eval()
        images, bias_of = self._images[split], self._bias(split, self._settings.keeps_bias)
        return for_all_rows(
            lambda rows: self._network.features(images[rows], bias_of(rows)), images
        )

    def _bias(self, split: str, wanted: bool) -> BiasOfRows:
        if self._source is None or not wanted:
            return lambda rows: None
        return self._source.features(self._images[split], bias_labels(self._job, split))

    def _fit(
        self, parameters: Iterable[nn.Parameter], loss_of: Callable[[Tensor], Tensor], epochs: int
    ) -> Iterator[float]:
        return fit(
            parameters,
            loss_of,
            rows=len(self._labels),
            batch_size=self._settings.batch_size,
            epochs=epochs,
            lr=self._settings.lr,
            schedule=self._settings.schedule,
            weight_decay=self._settings.weight_decay,
            seed=self._job.seed,
            device=self._job.device,
        )
