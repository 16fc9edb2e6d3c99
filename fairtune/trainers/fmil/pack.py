"""The networks of several runs, trained together on shared batches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from fairtune.counts import UNKNOWN, Counts
from fairtune.data.dataset import HELD_OUT
from fairtune.trainers.fmil.batches import BagBatches, Batch, Inputs
from fairtune.trainers.fmil.members import Members
from fairtune.trainers.fmil.methods import METHODS
from fairtune.trainers.fmil.network import StackedNetworks
from fairtune.trainers.fmil.optimizer import StackedAdam
from fairtune.trainers.fmil.penalties import decisions, gap
from fairtune.trainers.fmil.settings import FmilSettings
from fairtune.trainers.protocol import Job


class Pack:
    def __init__(self, job: Job[FmilSettings], lr_factor: Callable[[float], float]) -> None:
        common = job.settings[0]
        self._settings = job.settings
        self.places = list(range(len(job.settings)))
        """Each member's place in the job's settings."""
        self._method = METHODS[common.method]
        split = job.data["train"]
        if not common.sees_instance_labels():
            split = replace(split, y=self._method.assign_labels(*split.bags(), job.seed))
        elif (split.y == UNKNOWN).all():
            raise ValueError(f"{common.method} needs instance labels, and train has none")
        self._batches = BagBatches(
            split, job.data.vocabulary, common.batch_size, job.seed, job.device
        )
        self._lr_factor = lr_factor
        self.steps_per_epoch = len(self._batches)
        self._total_steps = common.epochs * self.steps_per_epoch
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

    def keep(self, places: Sequence[int]) -> None:
        """All others leave, and cost nothing from here on."""
        kept = [self.places.index(place) for place in places]
        self.places = list(places)
        self._members = Members([self._settings[place] for place in places], self._members.lr)
        self.networks.keep(kept)
        self.optimizer.keep(kept, self.networks.parameters())

    def state_dict(self) -> dict[str, Any]:
        return {
            "places": self.places,
            "networks": self.networks.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "batch_order": self._batches.rng.bit_generator.state,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.keep(state["places"])
        self.networks.load_state_dict(state["networks"])
        self.optimizer.load_state_dict(state["optimizer"])
        self._batches.rng.bit_generator.state = state["batch_order"]
