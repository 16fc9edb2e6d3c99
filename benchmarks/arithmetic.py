"""CPU time of an FMIL run on Adult by pack size, against this machine's matrix-product rate.

python benchmarks/arithmetic.py [--epochs 30] [--repeats 3] [--sizes 1 4 8 16 32 64]

All is float32 on one thread. A run's time includes its set-up and validation. A multiply-add counts
as two operations, and only the two layers' products count: each epoch, forward and backward over
train and forward over val. "Dense" counts them as `nn.Linear` on one-hot rows would do them, so it
can pass 100%. "Non-zero" leaves out the products with a one-hot column's zeros.
"""

import argparse
import time
from functools import partial

import torch
from packs import train_pack

from fairtune.data.dataset import Dataset
from fairtune.data.sources import AdultSettings
from fairtune.trainers.fmil.settings import FmilSettings
from fairtune.trainers.runtime import prepare_device

SIDE = 1024


def cpu_seconds(work: partial) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def product_rate() -> float:
    """Operations a second in PyTorch's product of two square matrices, at its best of 10."""
    left, right, result = torch.rand(3, SIDE, SIDE)
    product = partial(torch.mm, left, right, out=result)
    return 2 * SIDE**3 / min(cpu_seconds(product) for _ in range(10))


def operations_an_epoch(data: Dataset, inputs: int) -> int:
    """The first layer needs no gradient for its inputs; the output layer does."""
    hidden = FmilSettings().hidden
    training, scoring = 2 * inputs + 3, inputs + 1
    return 2 * hidden * (training * len(data["train"].y) + scoring * len(data["val"].y))


def main(sizes: list[int], epochs: int, repeats: int) -> None:
    device = prepare_device(use_gpu=False, threads=1)
    adult = AdultSettings(name="adult").load()
    train_pack(adult, 1, 1, device)
    # Sizes take turns, so that a slow spell on the host falls on all.
    rate, best = 0.0, dict.fromkeys(sizes, float("inf"))
    for _ in range(repeats):
        for size in sizes:
            rate = max(rate, product_rate())
            seconds = cpu_seconds(partial(train_pack, adult, size, epochs, device))
            best[size] = min(best[size], seconds / size)

    numbers, columns = adult["train"].x.shape[1], adult["train"].codes.shape[1]
    dense, non_zero = (
        epochs * operations_an_epoch(adult, numbers + each) for each in (adult.categories, columns)
    )
    print(f"matrix product of side {SIDE}: {rate / 1e9:.1f} GFLOP/s")
    print(f"a run of {epochs} epochs: {dense / 1e9:.2f} GFLOP dense, {non_zero / 1e9:.2f} non-zero")
    print(f"\n| pack | CPU time a run, best of {repeats} | share of the rate, dense | non-zero |")
    print("|---|---|---|---|")
    for size, seconds in best.items():
        shares = (f"{each / seconds / rate:.0%}" for each in (dense, non_zero))
        print(f"| {size} | {seconds:.3f} s | {' | '.join(shares)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 4, 8, 16, 32, 64])
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
