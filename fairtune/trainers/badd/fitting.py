"""The optimisation loop that the main model, its head and the bias model all use."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn

from fairtune.trainers.schedules import LR_FACTORS, Schedule


def fit(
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
) -> Iterator[float]:
    """Run Adam over batches of row numbers, and yield each epoch's mean loss.

    An epoch is a shuffle of the rows, or as many draws by their `chances`.
    """
    # Where the loss is near 0, Adam's decay can take a norm's scale to 0 and the network with it.
    decays = {each: weight_decay if decay_all or each.ndim > 1 else 0.0 for each in parameters}
    groups = [
        {"params": [each for each in decays if decays[each] == decay], "weight_decay": decay}
        for decay in dict.fromkeys(decays.values())
    ]
    optimizer = torch.optim.Adam(groups, lr=lr, fused=True)
    sizes = batch_sizes(rows, batch_size)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: LR_FACTORS[schedule](step / (epochs * len(sizes)))
    )
    generator = torch.Generator().manual_seed(seed)
    for _ in range(epochs):
        order = (
            torch.randperm(rows, generator=generator)
            if chances is None
            else torch.multinomial(chances.cpu(), rows, replacement=True, generator=generator)
        )
        loss_sum = torch.zeros((), device=device)
        for batch in order.to(device).split(sizes):
            loss = loss_of(batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            scheduler.step()
            loss_sum += loss.detach() * len(batch)
        yield float(loss_sum) / rows


def batch_sizes(rows: int, batch_size: int) -> list[int]:
    """A last row joins the batch before it: batch norm can't train on one pooled image."""
    full, rest = divmod(rows, batch_size)
    if rest == 1 and full:
        return [batch_size] * (full - 1) + [batch_size + 1]
    return [batch_size] * full + [rest] * (rest > 0)
