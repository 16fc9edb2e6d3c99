"""Training a pack of FMIL runs, epoch by epoch: who is still in it, and how each one ends."""

import io
from dataclasses import dataclass, field

import torch

from fairtune.core.scores import Scores
from fairtune.data.dataset import HELD_OUT
from fairtune.metrics import Metrics
from fairtune.trainers.fmil.pack import StackedRuns
from fairtune.trainers.fmil.settings import FmilSettings
from fairtune.trainers.protocol import Job, Outcome, Stopped, Trained, diverged, epoch_figures
from fairtune.trainers.schedules import LR_FACTORS


def train(job: Job[FmilSettings]) -> list[Outcome]:
    training = _Training(job)
    if (saved := job.checkpoint.load()) is not None:
        training.restore(saved)
    job.expect_epochs(job.settings[0].epochs)
    while not training.is_over:
        training.next_epoch()
        job.checkpoint.offer(training.state)
    return training.outcomes()


@dataclass
class _Progress:
    """Members go by their place in the job's settings."""

    curves: list[list[Metrics]]
    epoch: int = 0
    diverged: set[int] = field(default_factory=set)
    stopped: set[int] = field(default_factory=set)

    @property
    def remaining(self) -> list[int]:
        return sorted(set(range(len(self.curves))) - self.diverged - self.stopped)


class _Training:
    def __init__(self, job: Job[FmilSettings]) -> None:
        self._job = job
        self._epochs = job.settings[0].epochs
        self._pack = StackedRuns(job, LR_FACTORS[job.settings[0].schedule])
        self._progress = _Progress([[] for _ in job.settings])

    @property
    def is_over(self) -> bool:
        return self._progress.epoch == self._epochs or not self._progress.remaining

    def next_epoch(self) -> None:
        progress = self._progress
        progress.epoch += 1
        val = self._train_and_validate()
        if not val:
            return
        figures = [curve[-1] if place in val else {} for place, curve in enumerate(progress.curves)]
        self._job.on_epoch(progress.epoch, figures)
        if not self.is_over:
            progress.stopped.update(val.keys() & self._job.to_stop(progress.epoch, val))
        if 0 < len(progress.remaining) < len(self._pack.places):
            self._pack.keep(progress.remaining)

    def _train_and_validate(self) -> dict[int, Scores]:
        """Train an epoch, and return the val scores of those that haven't diverged."""
        progress = self._progress
        losses, penalties = self._pack.train_epoch(progress.epoch)
        val_scores, scores_are_finite = self._pack.evaluate("val")
        val = {}
        for place, scores, loss, penalty, is_finite in zip(
            self._pack.places,
            val_scores,
            losses.tolist(),
            penalties.tolist(),
            (losses.isfinite() & scores_are_finite).tolist(),
            strict=True,
        ):
            if is_finite:
                val[place] = scores
                progress.curves[place].append(
                    epoch_figures(scores.counts, loss=loss, penalty=penalty)
                )
            else:
                progress.diverged.add(place)
        return dict(sorted(val.items()))

    def outcomes(self) -> list[Outcome]:
        progress, pack = self._progress, self._pack
        final = {split: pack.evaluate(split)[0] for split in HELD_OUT if progress.remaining}

        def outcome(place: int, curve: list[Metrics]) -> Outcome:
            if place in progress.diverged:
                return diverged(len(curve) + 1)
            steps = len(curve) * pack.steps_per_epoch
            if place in progress.stopped:
                return Stopped(curve, steps)
            member = pack.places.index(place)
            scores = {split: each[member] for split, each in final.items()}
            return Trained(scores, curve, pack.networks.weights_of(member), steps)

        return [outcome(place, curve) for place, curve in enumerate(progress.curves)]

    def state(self) -> bytes:
        file = io.BytesIO()
        torch.save({"progress": vars(self._progress), "pack": self._pack.state_dict()}, file)
        return file.getvalue()

    def restore(self, saved: bytes) -> None:
        state = torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True)
        self._progress = _Progress(**state["progress"])
        self._pack.load_state_dict(state["pack"])
