"""The optimisation loop that the main model, its head and the bias model all use."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn

from fairtune.trainers.images.progress import State
from fairtune.trainers.schedules import LR_FACTORS, Schedule


class Fit:
    """Adam over batches of row numbers. Iterating yields the mean loss of each epoch that is left.

    An epoch is a shuffle of the rows, or as many draws by their `chances`. `loss_of` gets the
    numbers on the CPU.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        loss_of: Callable[[Tensor], Tensor],
        *,
        rows: int,
        batch_size: int,
        epochs: int,
        lr: float,
        schedule: Schedule,
        weight_decay: float,
        seed: int,
        device: str,
        decay_all: bool = True,
        chances: Tensor | None = None,
    ) -> None:
        # Where the loss is near 0, decay can take a norm's scale to 0 and the network with it.
        decays = {each: weight_decay if decay_all or each.ndim > 1 else 0.0 for each in parameters}
        groups = [
            {"params": [each for each in decays if decays[each] == decay], "weight_decay": decay}
            for decay in dict.fromkeys(decays.values())
        ]
        self._optimizer = torch.optim.Adam(groups, fused=True)
        self._sizes = sizes = batch_sizes(rows, batch_size)
        self._lr_at: Callable[[int], float] = lambda step: (
            lr * LR_FACTORS[schedule](step / (epochs * len(sizes)))
        )
        self._generator = torch.Generator().manual_seed(seed)
        self._chances = None if chances is None else chances.cpu()
        self._loss_of, self._rows, self._epochs, self._device = loss_of, rows, epochs, device
        self.epochs_done = 0

    def __iter__(self) -> Iterator[float]:
        while self.epochs_done < self._epochs:
            loss = self._epoch()
            self.epochs_done += 1
            if self.epochs_done == self._epochs:
                # Twice the size of the weights, in memory and in every later checkpoint.
                self._optimizer.state.clear()
            yield loss

    def state_dict(self) -> State:
        return {
            "epochs_done": self.epochs_done,
            "optimizer": self._optimizer.state_dict(),
            "order": self._generator.get_state(),
        }

    def load_state_dict(self, state: State) -> None:
        self.epochs_done = state["epochs_done"]
        self._optimizer.load_state_dict(state["optimizer"])
        self._generator.set_state(state["order"])

    def _epoch(self) -> float:
        loss_sum = torch.zeros((), device=self._device)
        batches = self._order().split(self._sizes)
        for step, batch in enumerate(batches, start=self.epochs_done * len(batches)):
            for group in self._optimizer.param_groups:
                group["lr"] = self._lr_at(step)
            loss = self._loss_of(batch)
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
            loss_sum += loss.detach() * len(batch)
        return float(loss_sum) / self._rows

    def _order(self) -> Tensor:
        if self._chances is None:
            return torch.randperm(self._rows, generator=self._generator)
        return torch.multinomial(self._chances, self._rows, True, generator=self._generator)


def batch_sizes(rows: int, batch_size: int) -> list[int]:
    """A last row joins the batch before it: batch norm can't train on one pooled image."""
    full, rest = divmod(rows, batch_size)
    if rest == 1 and full:
        return [batch_size] * (full - 1) + [batch_size + 1]
    return [batch_size] * full + [rest] * (rest > 0)
