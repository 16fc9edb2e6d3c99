"""Training a pack of FMIL runs on shared batches."""

from dataclasses import replace

import torch
from torch import Tensor

from fairtune.counts import UNKNOWN, Counts
from fairtune.data.dataset import HELD_OUT
from fairtune.metrics import Metrics
from fairtune.trainers.fmil.batches import BagBatches, Batch, Inputs
from fairtune.trainers.fmil.members import Members
from fairtune.trainers.fmil.methods import METHODS
from fairtune.trainers.fmil.network import StackedNetworks
from fairtune.trainers.fmil.optimizer import StackedAdam
from fairtune.trainers.fmil.penalties import decisions, gap
from fairtune.trainers.fmil.settings import FmilSettings
from fairtune.trainers.protocol import Failed, Job, Outcome, Trained, diverged, epoch_figures
from fairtune.trainers.schedules import LR_FACTORS


def train(job: Job[FmilSettings]) -> list[Outcome]:
    pack = _Pack(job)
    curves: list[list[Metrics]] = [[] for _ in job.settings]
    failures: dict[int, Failed] = {}
    for epoch in range(1, job.settings[0].epochs + 1):
        losses, penalties = pack.train_epoch(epoch)
        val_counts, scores_are_finite = pack.evaluate("val")
        for member in (~(losses.isfinite() & scores_are_finite)).nonzero().flatten().tolist():
            failures.setdefault(member, diverged(epoch))
        if len(failures) == len(curves):
            break
        for curve, counts, loss, penalty in zip(
            curves, val_counts, losses.tolist(), penalties.tolist(), strict=True
        ):
            curve.append(epoch_figures(counts, loss=loss, penalty=penalty))
        job.on_epoch(epoch, [curve[-1] for curve in curves])

    final = {split: pack.evaluate(split)[0] for split in HELD_OUT}
    return [
        failures.get(member)
        or Trained(
            counts={split: counts[member] for split, counts in final.items()},
            curve=curve,
            weights=pack.networks.weights_of(member),
            steps=pack.optimizer.steps,
        )
        for member, curve in enumerate(curves)
    ]


class _Pack:
    def __init__(self, job: Job[FmilSettings]) -> None:
        common = job.settings[0]
        self._method = METHODS[common.method]
        split = job.data["train"]
        if not common.sees_instance_labels():
            split = replace(split, y=self._method.assign_labels(*split.bags(), job.seed))
        elif (split.y == UNKNOWN).all():
            raise ValueError(f"{common.method} needs instance labels, and train has none")
        self._batches = BagBatches(
            split, job.data.vocabulary, common.batch_size, job.seed, job.device
        )
        self._lr_factor = LR_FACTORS[common.schedule]
        self._total_steps = common.epochs * len(self._batches)
        self._inputs = {name: Inputs.of(job.data[name], job.device) for name in HELD_OUT}
        like = self._inputs["val"].numbers
        self._tallies = {name: job.data.tally(name) for name in HELD_OUT}
        self._members = Members(job.settings, like)
        self.networks = StackedNetworks(
            members=len(job.settings),
            numbers=like.shape[1],
            categories=job.data.categories,
            hidden=common.hidden,
            attention=common.attention_width,
            seed=job.seed,
        ).to(like)
        self.optimizer = StackedAdam(self.networks.parameters(), self._members.lr)

    def train_epoch(self, epoch: int) -> tuple[Tensor, Tensor]:
        """Each member's mean classification loss and mean penalty."""
        alpha = self._members.alpha_in(epoch)
        loss_sum, penalty_sum = torch.zeros_like(alpha), torch.zeros_like(alpha)
        for batch in self._batches:
            outputs = self.networks(batch.inputs)
            loss = self._method.loss(outputs, batch, self._members)
            penalty = self._penalty(outputs.logits, batch)
            lr_factor = self._lr_factor(self.optimizer.steps / self._total_steps)
            self.optimizer.minimise(alpha * loss + (1 - alpha) * penalty, lr_factor)
            loss_sum += loss.detach()
            penalty_sum += penalty.detach()
        return loss_sum / len(self._batches), penalty_sum / len(self._batches)

    def _penalty(self, logits: Tensor, batch: Batch) -> Tensor:
        def under(constraint: str) -> Tensor:
            if constraint == "rd":
                return gap(decisions(logits - self._members.threshold_logit), batch)
            false_positive, true_positive = self._method.odds_gaps(logits, batch, self._members)
            return false_positive + true_positive

        return self._members.constraint.select(under)

    def evaluate(self, split: str) -> tuple[list[Counts], Tensor]:
        """Each member's counts, and whether all its scores were finite."""
        logits = self.networks.score(self._inputs[split])
        predicted = (logits >= self._members.threshold_logit).cpu().numpy()
        return [self._tallies[split](row) for row in predicted], logits.isfinite().all(dim=1)
