"""What each method learns from: its labels, its loss and the two halves of its eo penalty."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np
from torch import Tensor

from fairtune.core.counts import UNKNOWN, Array
from fairtune.trainers.fmil.batches import BagBatch
from fairtune.trainers.fmil.losses import (
    BAG_LOSSES,
    Term,
    attention_loss,
    cross_entropy,
    decision_gap,
    differentiated,
    pseudo_labels,
    score_gap,
)
from fairtune.trainers.fmil.members import Members
from fairtune.trainers.fmil.network import Outputs

# Keeps FAAR's draw apart from the order of batches with the same seed.
_ASSIGNMENT_STREAM = 1


class Method(ABC):
    def assign_labels(self, bag: Array, bag_label: Array, seed: int) -> Array:
        """What a weak method takes each training row's label to be. Bags are all it is given."""
        return np.full(len(bag), UNKNOWN)

    @abstractmethod
    def loss(self, outputs: Outputs, batch: BagBatch, members: Members) -> Term: ...

    @abstractmethod
    def odds_gaps(self, logits: Tensor, batch: BagBatch, members: Members) -> tuple[Term, Term]:
        """The gaps in false and in true positive rate."""


class FMIL(Method):
    """Bag labels alone, with confident predictions standing in for labels (Eq. 8 and 11 to 13)."""

    def loss(self, outputs: Outputs, batch: BagBatch, members: Members) -> Term:
        return members.pooling.apply(
            lambda pooling, logits, _: BAG_LOSSES[pooling](logits, batch), outputs.logits
        )

    def odds_gaps(self, logits: Tensor, batch: BagBatch, members: Members) -> tuple[Term, Term]:
        negative, positive = pseudo_labels(logits, batch, members.confidence)
        margins = logits - members.threshold_logit
        # Pseudo-positives are picked for their high scores, so their hard rate would be 1 in
        # every group, with no gap to learn from.
        return decision_gap(margins, batch, negative), score_gap(margins, batch, positive)


class FAttMIL(FMIL):
    """FMIL with attention pooling (Eq. 6 and 7). A person is scored as a bag of one."""

    def loss(self, outputs: Outputs, batch: BagBatch, members: Members) -> Term:
        if outputs.attention is None:
            raise ValueError("FAttMIL needs a network with attention")
        return differentiated(
            partial(attention_loss, batch=batch), outputs.logits, outputs.attention
        )


class FReg(Method):
    """The reference: the same network and penalties on the rows that have a label (Eq. 3)."""

    def loss(self, outputs: Outputs, batch: BagBatch, members: Members) -> Term:
        known = batch.label != UNKNOWN
        weights = known / known.sum().clamp_min(1).to(outputs.logits)
        if batch.weight is not None:
            weights.mul_(batch.weight)
        label = batch.label.clamp_min(0).to(weights)
        gradient = outputs.logits.sigmoid().sub_(label).mul_(weights)
        return Term(cross_entropy(outputs.logits, label) @ weights, gradient)

    def odds_gaps(self, logits: Tensor, batch: BagBatch, members: Members) -> tuple[Term, Term]:
        margins = logits - members.threshold_logit
        negative, positive = batch.label == 0, batch.label == 1
        return decision_gap(margins, batch, negative), decision_gap(margins, batch, positive)


class FAAB(FReg):
    """Assign As Bag: FReg, with every row given its bag's label."""

    def assign_labels(self, bag: Array, bag_label: Array, seed: int) -> Array:
        return np.asarray(bag_label[bag])


class FAAR(FReg):
    """Assign At Random: FReg, with one row of each positive bag positive and the rest negative."""

    def assign_labels(self, bag: Array, bag_label: Array, seed: int) -> Array:
        shuffled = np.random.default_rng([seed, _ASSIGNMENT_STREAM]).permutation(len(bag))
        _, first_of_each_bag = np.unique(bag[shuffled], return_index=True)
        labels = np.zeros(len(bag), np.int64)
        labels[shuffled[first_of_each_bag]] = bag_label
        return labels


METHODS: dict[str, Method] = {
    "fmil": FMIL(),
    "fattmil": FAttMIL(),
    "freg": FReg(),
    "faab": FAAB(),
    "faar": FAAR(),
}
