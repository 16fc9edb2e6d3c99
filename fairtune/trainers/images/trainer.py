"""Training one image run, whatever its method: validation, curves, early stopping and scores."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from fairtune.data.dataset import HELD_OUT, SHOWN
from fairtune.metrics import Metrics, shift_metrics
from fairtune.plugins.importing import line_of
from fairtune.scores import Scores
from fairtune.trainers.images.diagnostics import feature_similarity
from fairtune.trainers.images.fitting import batch_sizes
from fairtune.trainers.images.labels import SEED_OFFSET
from fairtune.trainers.images.method import ImageMethod
from fairtune.trainers.images.progress import Progress, State
from fairtune.trainers.images.run import ImageRun
from fairtune.trainers.images.settings import ImageSettings
from fairtune.trainers.images.stages import Training
from fairtune.trainers.protocol import (
    Job,
    Outcome,
    Stopped,
    Trained,
    Weights,
    diverged,
    epoch_figures,
)


def train_shared(job: Job[ImageSettings], progress: Progress | None = None) -> Weights:
    """Train the model that the job's method needs first, such as BAdd's bias model."""
    with _method_of(job, progress or Progress(job.checkpoint)) as method:
        return method.train_shared()


def train(job: Job[ImageSettings]) -> list[Outcome]:
    """Train the job's one run, from its checkpoint if it has one."""
    progress = Progress(job.checkpoint)
    if not job.shared and job.settings[0].shared_model() is not None:
        job = replace(job, shared=train_shared(job, progress))
    with _method_of(job, progress) as method:
        return [_outcome(job, Training(job, method), progress)]


@contextmanager
def _method_of(job: Job[ImageSettings], progress: Progress) -> Iterator[ImageMethod]:
    """The job's method. Within the block, the job's seed fixes PyTorch's global generators."""
    [settings] = job.settings
    method: ImageMethod = settings.new_method()
    method.run = ImageRun(job, progress, method.needs_bias_labels)
    gpus = [torch.cuda.current_device()] if job.device == "cuda" else []
    try:
        with torch.random.fork_rng(devices=gpus):
            # Not the seed itself, which would give a method's layers the network's first weights.
            torch.default_generator.manual_seed(job.seed + 3 * SEED_OFFSET)
            if gpus:
                torch.cuda.manual_seed(job.seed + 3 * SEED_OFFSET)
            yield method
    except Exception as error:
        if code := settings.methods[settings.method].code:
            error.add_note(line_of(error, code))
        raise
    finally:
        # The checkpoint and the method refer to each other, which would keep every network alive.
        vars(method).clear()


def _outcome(job: Job[ImageSettings], training: Training, progress: Progress) -> Outcome:
    progress.keep("curve", curve := _Curve())
    epoch_steps = len(batch_sizes(len(job.data["train"].y), job.settings[0].batch_size))
    for loss, by_alignment in training:
        epoch, logits = len(curve.epochs) + 1, training.logits("val")
        if not (math.isfinite(loss) and logits.isfinite().all()):
            return diverged(epoch)
        val = _scores(job, "val", logits)
        train_figures = {f"train_{name}": value for name, value in by_alignment.items()}
        curve.epochs.append(epoch_figures(val.counts, loss=loss) | train_figures)
        job.on_epoch(epoch, curve.epochs[-1:])
        if epoch < training.epochs and 0 in job.to_stop(epoch, {0: val}):
            return Stopped(curve.epochs, epoch * epoch_steps)
        # After the verdict, so that a resumed run has skipped none.
        progress.offer()
    scores = {split: _scores(job, split, training.logits(split)) for split in HELD_OUT}
    frozen = training.network.frozen()
    extra = {
        split: shift_metrics(scores[split].counts, job.data.train_counts())
        | feature_similarity(frozen, job.data, split, job.device)
        for split in SHOWN
    }
    return Trained(scores, curve.epochs, training.weights(), training.epochs * epoch_steps, extra)


def _scores(job: Job[ImageSettings], split: str, logits: Tensor) -> Scores:
    probabilities, predicted = logits.softmax(dim=1), logits.argmax(dim=1)
    return job.data.truth(split).scored(probabilities.cpu().numpy(), predicted.cpu().numpy())


@dataclass
class _Curve:
    epochs: list[Metrics] = field(default_factory=list)

    def state_dict(self) -> State:
        return {"epochs": self.epochs}

    def load_state_dict(self, state: State) -> None:
        self.epochs = state["epochs"]
