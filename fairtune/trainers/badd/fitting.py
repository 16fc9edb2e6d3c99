"""The optimisation loop that the main model, its head and the bias model all use."""

import math
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn

from fairtune.trainers.schedules import LR_FACTORS, Schedule

_IMAGES_AT_ONCE = 256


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
) -> Iterator[float]:
    """Run Adam over shuffled batches of row numbers, and yield each epoch's mean loss."""
    optimizer = torch.optim.Adam(parameters, lr=lr, weight_decay=weight_decay, fused=True)
    total_steps = epochs * math.ceil(rows / batch_size)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: LR_FACTORS[schedule](step / total_steps)
    )
    generator = torch.Generator().manual_seed(seed)
    for _ in range(epochs):
        loss_sum = torch.zeros((), device=device)
        for batch in torch.randperm(rows, generator=generator).to(device).split(batch_size):
            loss = loss_of(batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            scheduler.step()
            loss_sum += loss.detach() * len(batch)
        yield float(loss_sum) / rows


@torch.no_grad()
def for_all_rows(compute: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """`compute` on every row number of `images`, a batch at a time."""
    rows = torch.arange(len(images), device=images.device)
    return torch.cat([compute(batch) for batch in rows.split(_IMAGES_AT_ONCE)])
