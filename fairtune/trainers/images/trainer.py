"""Training one run of BAdd or of a baseline."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import torch
from torch import Tensor, nn

from fairtune.data.dataset import HELD_OUT, SHOWN, SPLITS
from fairtune.metrics import Metrics, shift_metrics
from fairtune.scores import Scores
from fairtune.trainers.images.bias import KEPT_PREFIX, BiasOfBatch, bias_source, train_bias_models
from fairtune.trainers.images.building import on_device, starting_network
from fairtune.trainers.images.diagnostics import LossByAlignment, feature_similarity
from fairtune.trainers.images.fitting import Fit, batch_sizes
from fairtune.trainers.images.labels import Labels
from fairtune.trainers.images.methods import METHODS
from fairtune.trainers.images.methods.vanilla import Phase
from fairtune.trainers.images.network import Network, weights_of
from fairtune.trainers.images.pixels import Pixels, TrainingImages
from fairtune.trainers.images.placing import sent
from fairtune.trainers.images.progress import Progress, State
from fairtune.trainers.images.settings import BaddSettings
from fairtune.trainers.protocol import (
    Job,
    Outcome,
    Stopped,
    Trained,
    Weights,
    diverged,
    epoch_figures,
)
from fairtune.trainers.runtime import has_native_bfloat16


def train_shared(job: Job[BaddSettings]) -> Weights:
    return train_bias_models(job, Progress(job.checkpoint))


def train(job: Job[BaddSettings]) -> list[Outcome]:
    [settings] = job.settings
    progress = Progress(job.checkpoint)
    if not job.shared and settings.shared_model():
        job = replace(job, shared=train_bias_models(job, progress))
    run = _Run(job, progress)
    progress.keep("curve", curve := _Curve())
    epoch_steps = len(batch_sizes(len(job.data["train"].y), settings.batch_size))
    for loss, by_alignment in chain(run.fit_network(), run.fit_head()):
        epoch, logits = len(curve.epochs) + 1, run.score("val")
        if not (math.isfinite(loss) and logits.isfinite().all()):
            return [diverged(epoch)]
        val = run.scores("val", logits)
        train_figures = {f"train_{name}": value for name, value in by_alignment.items()}
        curve.epochs.append(epoch_figures(val.counts, loss=loss) | train_figures)
        job.on_epoch(epoch, curve.epochs[-1:])
        if epoch < run.epochs and 0 in job.to_stop(epoch, {0: val}):
            return [Stopped(curve.epochs, epoch * epoch_steps)]
        # After the verdict, so that a resumed run has skipped none.
        progress.offer()
    scores = {split: run.scores(split, run.score(split)) for split in HELD_OUT}
    extra = {
        split: shift_metrics(scores[split].counts, job.data.train_make_up())
        | feature_similarity(run.network.frozen(), job.data, split, job.device)
        for split in SHOWN
    }
    return [Trained(scores, curve.epochs, run.weights(), run.epochs * epoch_steps, extra)]


@dataclass
class _Curve:
    epochs: list[Metrics] = field(default_factory=list)

    def state_dict(self) -> State:
        return {"epochs": self.epochs}

    def load_state_dict(self, state: State) -> None:
        self.epochs = state["epochs"]


class _Run:
    def __init__(self, job: Job[BaddSettings], progress: Progress) -> None:
        self._progress = progress
        self._job = job
        self._settings = settings = job.settings[0]
        self._pixels = {name: Pixels(job.data, name, job.device) for name in SPLITS}
        self._method = METHODS[settings.method](Labels.of(job), settings)
        size, classes = self._pixels["train"].size, len(job.data.vocabulary.classes)
        self.network = on_device(starting_network(settings, size, classes, job.seed), job.device)
        self._source = bias_source(job, self.network) if settings.adds_bias else None
        self._losses = LossByAlignment(job.data, job.device)
        self._held_out: dict[str, Tensor] = {}
        self._is_mixed = settings.wants_mixed_precision(job.device) and has_native_bfloat16(
            job.device
        )
        self.epochs = settings.epochs + self._method.head_phase().epochs
        progress.keep("network", self.network)
        progress.keep("method", self._method)

    def fit_network(self) -> Iterator[tuple[float, Metrics]]:
        images_of = TrainingImages(self._pixels["train"], self._settings.augment, self._job.seed)
        self._progress.keep("images", images_of)
        recurring = self._settings.augment == "none" and self._settings.epochs > 1
        with self._training_precision():
            bias_of = self._bias("train", wanted=True, recurring=recurring)

        def logits_of(rows: Tensor, rows_on_cpu: Tensor) -> Tensor:
            images = images_of(rows_on_cpu)
            with self._training_precision():
                logits: Tensor = self.network(images, bias_of(rows, images))
            return logits.float()

        for figures in self._fit(
            "network fit", self.network, logits_of, self._method.network_phase()
        ):
            self._held_out.clear()
            yield figures
            # The caller has just validated, which leaves batch norm in evaluation mode.
            self.network.train()
        self.network.eval()

    def fit_head(self) -> Iterator[tuple[float, Metrics]]:
        """Tune the last layer alone, on cached features as inference will see them."""
        if (phase := self._method.head_phase()).epochs:
            with self._training_precision():
                features = self._features(self.network.frozen(), "train").float()
            head = self.network.head
            yield from self._fit("head fit", head, lambda rows, _: head(features[rows]), phase)

    @torch.no_grad()
    def score(self, split: str) -> Tensor:
        """In float32 and with no shortcut, so that the saved weights give the stored counts."""
        if split not in self._held_out:
            self._held_out[split] = self._features(self.network.eval(), split)
        logits: Tensor = self.network.head(self._held_out[split])
        return logits

    def scores(self, split: str, logits: Tensor) -> Scores:
        probabilities, predicted = logits.softmax(dim=1), logits.argmax(dim=1)
        truth = self._job.data.truth(split)
        return truth.scored(probabilities.cpu().numpy(), predicted.cpu().numpy())

    def weights(self) -> Weights:
        weights = weights_of(self.network)
        if self._source is not None and self._settings.keeps_bias:
            kept = self._source.weights()
            weights |= {KEPT_PREFIX + name: array for name, array in kept.items()}
        return weights

    def _training_precision(self) -> torch.autocast:
        return torch.autocast(self._job.device, torch.bfloat16, enabled=self._is_mixed)

    def _features(self, network: Network, split: str) -> Tensor:
        bias_of = self._bias(split, self._settings.keeps_bias)
        return self._pixels[split].for_all_rows(
            lambda rows, images: network.features(images, bias_of(rows, images))
        )

    def _bias(self, split: str, wanted: bool, recurring: bool = False) -> BiasOfBatch:
        if self._source is None or not wanted:
            return lambda rows, images: None
        return self._source.features(self._pixels[split], Labels.of(self._job, split), recurring)

    def _fit(
        self,
        name: str,
        module: nn.Module,
        logits_of: Callable[[Tensor, Tensor], Tensor],
        phase: Phase,
    ) -> Iterator[tuple[float, Metrics]]:
        def loss_of(rows_on_cpu: Tensor) -> Tensor:
            rows = sent(rows_on_cpu, self._job.device)
            logits = logits_of(rows, rows_on_cpu)
            self._losses.note(self._method.row_losses(logits.detach(), rows), rows)
            return phase.loss(logits, rows)

        fit = Fit(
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
        self._progress.keep(name, fit)
        return ((loss, self._losses.end_epoch()) for loss in fit)
