"""The optimisation loop of every stage, and of the models that runs share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from fairtune.trainers.images.progress import State
from fairtune.trainers.schedules import LR_FACTORS, Schedule

Trainable = nn.Module | nn.Parameter


def adam(
    parts: Iterable[Trainable], lr: float, weight_decay: float, decay_all: bool = True
) -> torch.optim.Adam:
    """Fused Adam. Unless `decay_all`, biases and the scales of norms are spared weight decay."""
    # Where the loss is near 0, decay can take a norm's scale to 0 and the network with it.
    decays = {
        each: weight_decay if decay_all or each.ndim > 1 else 0.0
        for part in parts
        for each in (part.parameters() if isinstance(part, nn.Module) else [part])
    }
    groups = [
        {"params": [each for each in decays if decays[each] == decay], "weight_decay": decay}
        for decay in dict.fromkeys(decays.values())
    ]
    return torch.optim.Adam(groups, lr, fused=True)


class Fit:
    """Epochs of batches, with the learning rates that go with them, and how far they have come.

    An epoch is a shuffle of the rows, or as many draws by their `chances`.
    """

    def __init__(
        self,
        optimizers: Sequence[Optimizer],
        *,
        rows: int,
        batch_size: int,
        epochs: int,
        schedule: Schedule,
        seed: int,
        chances: Tensor | None = None,
    ) -> None:
        self._optimizers = optimizers
        self._rates: list[Any] = [
            group.setdefault("initial_lr", group["lr"]) for group in self._groups()
        ]
        self._sizes, self._factor = batch_sizes(rows, batch_size), LR_FACTORS[schedule]
        self._generator = torch.Generator().manual_seed(seed)
        self._chances = None if chances is None else chances.cpu()
        self._rows, self._epochs = rows, epochs
        self.epochs_done = 0

    @property
    def is_done(self) -> bool:
        return self.epochs_done == self._epochs

    def epochs(self, step: Callable[[Tensor], Tensor]) -> Iterator[float]:
        """Train the epochs that are left, and yield the mean loss of each.

        `step` gets a batch's row numbers on the CPU, updates the networks and returns the loss.
        """
        while not self.is_done:
            loss = self._epoch(step)
            self.epochs_done += 1
            if self.is_done:
                # Thrice the size of the weights in memory, and twice in every later checkpoint.
                for optimizer in self._optimizers:
                    optimizer.state.clear()
                    optimizer.zero_grad()
            yield loss

    def state_dict(self) -> State:
        optimizers = {name: each.state_dict() for name, each in self._named().items()}
        order = {"order": self._generator.get_state(), "chances": self._chances}
        return {"epochs_done": self.epochs_done, **order, **optimizers}

    def load_state_dict(self, state: State) -> None:
        self.epochs_done = state["epochs_done"]
        self._generator.set_state(state["order"])
        # They may have come from the network as it was when the stage began.
        self._chances = state.get("chances", self._chances)
        for name, optimizer in self._named().items():
            optimizer.load_state_dict(state[name])

    def _named(self) -> dict[str, Optimizer]:
        return {f"optimizer{index or ''}": each for index, each in enumerate(self._optimizers)}

    def _groups(self) -> list[State]:
        return [group for optimizer in self._optimizers for group in optimizer.param_groups]

    def _epoch(self, step: Callable[[Tensor], Tensor]) -> float:
        loss_sum: Tensor | float = 0.0
        batches, groups = self._order().split(self._sizes), self._groups()
        for done, batch in enumerate(batches, start=self.epochs_done * len(batches)):
            factor = self._factor(done / (self._epochs * len(batches)))
            for group, rate in zip(groups, self._rates, strict=True):
                group["lr"] = rate * factor
            loss_sum = loss_sum + step(batch).detach() * len(batch)
        return float(loss_sum) / self._rows

    def _order(self) -> Tensor:
        if self._chances is None:
            return torch.randperm(self._rows, generator=self._generator)
        return torch.multinomial(self._chances, self._rows, True, generator=self._generator)


def batch_sizes(rows: int, batch_size: int) -> list[int]:
    """The size of each batch of an epoch.

    A last row joins the batch before it, since batch norm can't train on one pooled image.
    """
    full, rest = divmod(rows, batch_size)
    if rest == 1 and full:
        return [batch_size] * (full - 1) + [batch_size + 1]
    return [batch_size] * full + [rest] * (rest > 0)
