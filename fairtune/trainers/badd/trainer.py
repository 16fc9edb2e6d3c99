"""Training one run of BAdd or of a baseline."""

import math
from collections.abc import Callable, Iterator
from itertools import chain

import torch
from torch import Tensor, nn

from fairtune.counts import Counts
from fairtune.data.dataset import HELD_OUT, SHOWN, SPLITS
from fairtune.metrics import Metrics, shift_metrics
from fairtune.trainers.badd import gradcam
from fairtune.trainers.badd.bias import KEPT_PREFIX, BiasOfBatch, bias_source, train_bias_models
from fairtune.trainers.badd.building import on_device, starting_network
from fairtune.trainers.badd.diagnostics import LossByAlignment, feature_similarity
from fairtune.trainers.badd.fitting import batch_sizes, fit
from fairtune.trainers.badd.labels import Labels
from fairtune.trainers.badd.methods import METHODS
from fairtune.trainers.badd.methods.vanilla import Phase
from fairtune.trainers.badd.network import weights_of
from fairtune.trainers.badd.pixels import Pixels
from fairtune.trainers.badd.settings import BaddSettings
from fairtune.trainers.protocol import Job, Outcome, Trained, Weights, diverged, epoch_figures
from fairtune.trainers.runtime import has_native_bfloat16

train_shared = train_bias_models
explain = gradcam.explain


def train(job: Job[BaddSettings]) -> list[Outcome]:
    [settings] = job.settings
    run = _Run(job)
    curve = []
    for epoch, (loss, by_alignment) in enumerate(chain(run.fit_network(), run.fit_head()), 1):
        logits = run.score("val")
        if not (math.isfinite(loss) and logits.isfinite().all()):
            return [diverged(epoch)]
        train_figures = {f"train_{name}": value for name, value in by_alignment.items()}
        curve.append(epoch_figures(run.count("val", logits), loss=loss) | train_figures)
        job.on_epoch(epoch, curve[-1:])
    counts = {split: run.count(split, run.score(split)) for split in HELD_OUT}
    extra = {
        split: shift_metrics(counts[split], job.data.train_make_up())
        | feature_similarity(run.network, job.data, split, job.device)
        for split in SHOWN
    }
    steps = len(curve) * len(batch_sizes(len(job.data["train"].y), settings.batch_size))
    return [Trained(counts, curve, run.weights(), steps, extra)]


class _Run:
    def __init__(self, job: Job[BaddSettings]) -> None:
        self._job = job
        self._settings = settings = job.settings[0]
        self._pixels = {name: Pixels(job.data, name, job.device) for name in SPLITS}
        self._method = METHODS[settings.method](Labels.of(job), settings)
        size, classes = self._pixels["train"].size, len(job.data.vocabulary.classes)
        self.network = on_device(starting_network(settings, size, classes, job.seed), job.device)
        self._source = bias_source(job, self.network) if settings.adds_bias else None
        self._losses = LossByAlignment(job.data, job.device)
        self._features_of: dict[str, Tensor] = {}

    def fit_network(self) -> Iterator[tuple[float, Metrics]]:
        images_of = self._pixels["train"].for_training(self._settings.augment, self._job.seed)
        bias_of = self._bias("train", wanted=True)
        # Scoring stays in float32, so that the saved weights give the stored counts.
        is_mixed = self._settings.mixed_precision and has_native_bfloat16(self._job.device)

        def logits_of(rows: Tensor) -> Tensor:
            images = images_of(rows)
            with torch.autocast(self._job.device, torch.bfloat16, enabled=is_mixed):
                logits: Tensor = self.network(images, bias_of(rows, images))
            return logits.float()

        for figures in self._fit(self.network, logits_of, self._method.network_phase()):
            self._features_of.clear()
            yield figures
            # The caller has just validated, which leaves batch norm in evaluation mode.
            self.network.train()
        self.network.eval()

    def fit_head(self) -> Iterator[tuple[float, Metrics]]:
        """Tune the last layer alone, on cached features as inference will see them."""
        if (phase := self._method.head_phase()).epochs:
            head, features = self.network.head, self._features("train")
            yield from self._fit(head, lambda rows: head(features[rows]), phase)

    @torch.no_grad()
    def score(self, split: str) -> Tensor:
        logits: Tensor = self.network.head(self._features(split))
        return logits

    def count(self, split: str, logits: Tensor) -> Counts:
        return self._job.data.tally(split)(logits.argmax(dim=1).cpu().numpy())

    def weights(self) -> Weights:
        weights = weights_of(self.network)
        if self._source is not None and self._settings.keeps_bias:
            kept = self._source.weights()
            weights |= {KEPT_PREFIX + name: array for name, array in kept.items()}
        return weights

    def _features(self, split: str) -> Tensor:
        if split not in self._features_of:
            self.network.eval()
            pixels, bias_of = self._pixels[split], self._bias(split, self._settings.keeps_bias)

            def compute(rows: Tensor) -> Tensor:
                images = pixels[rows]
                return self.network.features(images, bias_of(rows, images))

            self._features_of[split] = pixels.for_all_rows(compute)
        return self._features_of[split]

    def _bias(self, split: str, wanted: bool) -> BiasOfBatch:
        if self._source is None or not wanted:
            return lambda rows, images: None
        return self._source.features(self._pixels[split], Labels.of(self._job, split))

    def _fit(
        self, module: nn.Module, logits_of: Callable[[Tensor], Tensor], phase: Phase
    ) -> Iterator[tuple[float, Metrics]]:
        def loss_of(rows: Tensor) -> Tensor:
            logits = logits_of(rows)
            self._losses.note(self._method.row_losses(logits.detach(), rows), rows)
            return phase.loss(logits, rows)

        losses = fit(
            module.parameters(),
            loss_of,
            rows=len(self._pixels["train"]),
            batch_size=self._settings.batch_size,
            epochs=phase.epochs,
            lr=self._settings.lr,
            schedule=self._settings.schedule,
            weight_decay=self._settings.weight_decay,
            seed=self._job.seed,
            device=self._job.device,
            decay_all=self._settings.decay_all,
            chances=phase.chances,
        )
        return ((loss, self._losses.end_epoch()) for loss in losses)
