"""The networks of several runs, trained together on shared batches."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fairtune.core.counts import UNKNOWN
from fairtune.core.scores import Scores
from fairtune.data.dataset import HELD_OUT
from fairtune.trainers.fmil.batches import BagBatch, BagBatches
from fairtune.trainers.fmil.features import SparseFeatures
from fairtune.trainers.fmil.losses import Term, decision_gap
from fairtune.trainers.fmil.members import Members, alike_together
from fairtune.trainers.fmil.methods import METHODS
from fairtune.trainers.fmil.network import Outputs, StackedAdam, StackedNetworks, initial_parameters
from fairtune.trainers.fmil.settings import FmilSettings
from fairtune.trainers.protocol import Job

# Scoring in slices keeps the hidden layer of a whole pack in the processor's cache.
_UNITS_AT_ONCE = {"cpu": 2**18, "cuda": 2**26}
_FEWEST_ROWS_AT_ONCE = 128


class StackedRuns:
    def __init__(self, job: Job[FmilSettings], lr_factor: Callable[[float], float]) -> None:
        common = job.settings[0]
        self._settings = job.settings
        self.places = alike_together(job.settings)
        """Each member's place in the job's settings."""
        self._method = METHODS[common.method]
        split = job.data["train"]
        if not common.sees_instance_labels():
            split = replace(split, y=self._method.assign_labels(*split.bags(), job.seed))
        elif (split.y == UNKNOWN).all():
            raise ValueError(f"{common.method} needs instance labels, and train has none")
        data = replace(job.data, splits={**job.data.splits, "train": split})
        self._batches = BagBatches(data, common.batch_size, job.seed, job.device)
        self._lr_factor = lr_factor
        self.steps_per_epoch = len(self._batches)
        self._total_steps = common.epochs * self.steps_per_epoch
        like = torch.tensor(split.x[:0], device=job.device)
        at_once = _UNITS_AT_ONCE[like.device.type] // (len(self.places) * common.hidden)
        at_once = max(at_once, _FEWEST_ROWS_AT_ONCE)
        self._slices = {
            name: SparseFeatures(data[name], data.categories, job.device).in_slices(at_once)
            for name in HELD_OUT
        }
        self._truths = {name: job.data.truth(name) for name in HELD_OUT}
        self._members = Members([job.settings[place] for place in self.places], like)
        initial = initial_parameters(
            members=len(job.settings),
            numbers=like.shape[1],
            categories=data.categories,
            hidden=common.hidden,
            attention=common.attention_width,
            seed=job.seed,
        )
        self.networks = StackedNetworks({name: each.to(like) for name, each in initial.items()})
        self._optimizer = StackedAdam(self.networks.parameters)

    def train_epoch(self, epoch: int) -> tuple[Tensor, Tensor]:
        """Each member's mean classification loss and mean penalty."""
        alpha = self._members.alpha_in(epoch)
        losses, penalties = [], []

        def objective(batch: BagBatch, outputs: Outputs) -> Outputs:
            loss = self._method.loss(outputs, batch, self._members)
            penalty = self._members.constraint.apply(partial(self._penalty, batch), outputs.logits)
            losses.append(loss.value)
            penalties.append(penalty.value)
            of_attention = loss.attention_gradient
            return Outputs(
                penalty.gradient.lerp_(loss.gradient, alpha),
                None if of_attention is None else alpha * of_attention,
            )

        for batch in self._batches:
            gradients = self.networks.gradients(batch.inputs, partial(objective, batch))
            lr_factor = self._lr_factor(self._optimizer.steps / self._total_steps)
            self._optimizer.step(gradients, self._members.lr, lr_factor)
        return torch.stack(losses).mean(dim=0), torch.stack(penalties).mean(dim=0)

    def _penalty(self, batch: BagBatch, constraint: str, logits: Tensor, members: Members) -> Term:
        if constraint == "rd":
            return decision_gap(logits - members.threshold_logit, batch)
        false_positive, true_positive = self._method.odds_gaps(logits, batch, members)
        return Term(
            false_positive.value + true_positive.value,
            false_positive.gradient + true_positive.gradient,
        )

    def evaluate(self, split: str) -> tuple[list[Scores], Tensor]:
        """Each member's scores, and whether all of them were finite."""
        logits = self.networks.score(self._slices[split])
        predicted = (logits >= self._members.threshold_logit).cpu().numpy()
        rows = zip(logits.sigmoid().cpu().numpy(), predicted, strict=True)
        scores = [self._truths[split].scored(*each) for each in rows]
        return scores, logits.abs_().amax(dim=1).isfinite()

    def keep(self, places: Collection[int]) -> None:
        """All others leave, and cost nothing from here on."""
        kept = [member for member, place in enumerate(self.places) if place in places]
        self.places = [self.places[member] for member in kept]
        self._members = Members([self._settings[place] for place in self.places], self._members.lr)
        self._optimizer.keep(kept)

    def state_dict(self) -> dict[str, Any]:
        return {
            "places": self.places,
            "optimizer": self._optimizer.state_dict(),
            "batch_order": self._batches.rng.bit_generator.state,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.keep(state["places"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._batches.rng.bit_generator.state = state["batch_order"]
