"""What each method learns from: its classification loss and the two halves of its eo penalty."""

from typing import ClassVar, Protocol

from torch import Tensor

from fairtune.trainers.fmil.batches import Batch
from fairtune.trainers.fmil.members import Members
from fairtune.trainers.fmil.penalties import decisions, gap, pseudo_labels
from fairtune.trainers.fmil.pooling import BAG_LOSSES, cross_entropy


class Method(Protocol):
    sees_instance_labels: ClassVar[bool]

    def loss(self, logits: Tensor, batch: Batch, members: Members) -> Tensor: ...

    def odds_gaps(self, logits: Tensor, batch: Batch, members: Members) -> tuple[Tensor, Tensor]:
        """The gaps in false and in true positive rate."""


class FMIL:
    """Bag labels alone, with confident predictions standing in for labels (Eq. 8 and 11 to 13)."""

    sees_instance_labels: ClassVar[bool] = False

    def loss(self, logits: Tensor, batch: Batch, members: Members) -> Tensor:
        return members.pooling.select(lambda pooling: BAG_LOSSES[pooling](logits, batch))

    def odds_gaps(self, logits: Tensor, batch: Batch, members: Members) -> tuple[Tensor, Tensor]:
        negative, positive = pseudo_labels(logits, batch, members.confidence)
        margins = logits - members.threshold_logit
        # Pseudo-positives are picked for their high scores, so their hard rate would be 1 in
        # every group, with no gap to learn from.
        return gap(decisions(margins), batch, negative), gap(margins.sigmoid(), batch, positive)


class FReg:
    """The reference: the same network and penalties, given every instance's label (Eq. 3)."""

    sees_instance_labels: ClassVar[bool] = True

    def loss(self, logits: Tensor, batch: Batch, members: Members) -> Tensor:
        return cross_entropy(logits, batch.label)

    def odds_gaps(self, logits: Tensor, batch: Batch, members: Members) -> tuple[Tensor, Tensor]:
        decided = decisions(logits - members.threshold_logit)
        return gap(decided, batch, batch.label == 0), gap(decided, batch, batch.label == 1)


METHODS: dict[str, Method] = {"fmil": FMIL(), "freg": FReg()}
