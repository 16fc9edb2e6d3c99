"""A BAdd sweep's runs, done the usual way: plain PyTorch, and one script's work for each run.

python benchmarks/usual_badd.py SWEEP RESULT.json [--set KEY=VALUE ...]

A DataLoader serves the images, each run trains its own bias model, and that model runs on every
batch. Nothing else is held back: the images are in memory, every core trains a run, equal runs are
trained once, the head is tuned without gradients for the rest, and precision and recipe are the
sweep's. It takes only the data and the list of runs from fairtune.
"""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import joblib
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from fairtune.data.dataset import Split
from fairtune.spec.layers import parse_assignments
from fairtune.spec.load import load_sweep
from fairtune.spec.runs import RunSpec
from fairtune.trainers.images.labels import corrupt
from fairtune.trainers.runtime import has_native_bfloat16

CHANNELS, KERNELS, CLASSES = (16, 32, 64, 128), (5, 3, 3, 3), 10


class Digits(Dataset):
    def __init__(self, split: Split, noise: float = 0, seed: int = 0) -> None:
        [bias] = split.group.values()
        self.images, self.labels = np.asarray(split.x), split.y
        self.bias = corrupt(bias, noise, CLASSES, seed)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> tuple[Tensor, int, int]:
        image = torch.from_numpy(self.images[row]).permute(2, 0, 1).float() / 127.5 - 1
        return image, int(self.labels[row]), int(self.bias[row])


class Compact(nn.Module):
    def __init__(self, layer: int = 4, concatenate: bool = False) -> None:
        super().__init__()
        self.layer, self.concatenate = layer, concatenate
        inputs = [3, *CHANNELS]
        inputs[layer] *= 1 + concatenate
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(before, after, kernel, 2, kernel // 2, bias=False),
                nn.BatchNorm2d(after),
                nn.ReLU(inplace=True),
            )
            for before, after, kernel in zip(inputs, CHANNELS, KERNELS, strict=False)
        )
        self.blocks[-1].append(nn.AdaptiveAvgPool2d(1))
        self.head = nn.Linear(inputs[-1], CLASSES)

    def features(self, hidden: Tensor, bias: Tensor | None = None) -> Tensor:
        for number, block in enumerate(self.blocks, start=1):
            hidden = block(hidden)
            if number == self.layer and self.concatenate:
                beside = torch.zeros_like(hidden) if bias is None else bias.expand_as(hidden)
                hidden = torch.cat([hidden, beside], dim=1)
            elif number == self.layer and bias is not None:
                hidden = hidden + bias
        return hidden.flatten(1)


def fit(module, loss_of, loader, epochs, lr, weight_decay, is_mixed, cosine=True):
    """Yields after each epoch."""
    optimizer = torch.optim.Adam(module.parameters(), lr, weight_decay=weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(loader))
    for _ in range(epochs):
        module.train()
        for batch in loader:
            with torch.autocast("cpu", torch.bfloat16, enabled=is_mixed):
                loss = loss_of(*batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if cosine:
                schedule.step()
        yield


def bias_features(settings, train: Digits):
    """A function from a batch's images and bias labels to b."""
    if settings.method != "badd":
        return lambda images, bias: None
    if settings.bias_source == "projection":
        vectors = torch.randn(CLASSES, CHANNELS[settings.layer - 1], 1, 1)
        return lambda images, bias: vectors[bias] * settings.bias_scale
    model = Compact()

    def loss_of(images: Tensor, labels: Tensor, bias: Tensor) -> Tensor:
        return functional.cross_entropy(model.head(model.features(images)), bias)

    loader = DataLoader(train, 128, shuffle=True)
    list(fit(model, loss_of, loader, settings.bias_epochs, settings.bias_lr, 1e-4, False, False))
    stages = nn.Sequential(*model.blocks[: settings.layer]).eval().requires_grad_(False)
    return lambda images, bias: stages(images) * settings.bias_scale


def test_accuracy(run: RunSpec) -> float:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(run.seed)
    settings, data = run.params, run.data.load()
    train = Digits(data["train"], settings.bias_noise, data.seed)
    bias_of = bias_features(settings, train)
    fusion = settings.fusion if settings.method == "badd" else None
    model = Compact(settings.layer, fusion.startswith("concat")) if fusion else Compact()

    @torch.no_grad()
    def as_deployed(images: Tensor, bias: Tensor) -> Tensor:
        return model.features(images, bias_of(images, bias) if fusion == "concat_keep" else None)

    @torch.no_grad()
    def accuracy(split: str) -> float:
        model.eval()
        right = sum(
            int((model.head(as_deployed(images, bias)).argmax(dim=1) == labels).sum())
            for images, labels, bias in DataLoader(Digits(data[split]), 256)
        )
        return right / len(data[split].y)

    def network_loss(images: Tensor, labels: Tensor, bias: Tensor) -> Tensor:
        logits = model.head(model.features(images, bias_of(images, bias)))
        return functional.cross_entropy(logits, labels)

    def head_loss(images: Tensor, labels: Tensor, bias: Tensor) -> Tensor:
        return functional.cross_entropy(model.head(as_deployed(images, bias)), labels)

    loader = DataLoader(train, settings.batch_size, shuffle=True)
    is_mixed = settings.wants_mixed_precision("cpu") and has_native_bfloat16("cpu")
    recipe = settings.lr, settings.weight_decay, is_mixed
    for _ in fit(model, network_loss, loader, settings.epochs, *recipe):
        accuracy("val")
    for _ in fit(model.head, head_loss, loader, settings.head_epochs, *recipe):
        accuracy("val")
    return accuracy("test")


def timed(run: RunSpec) -> dict[str, float]:
    started = time.perf_counter()
    return {"usual_accuracy": test_accuracy(run), "usual_seconds": time.perf_counter() - started}


def main(sweep: str, result: Path, assignments: list[str]) -> None:
    studies = load_sweep(sweep, assignments=parse_assignments(assignments, "--set")).studies
    runs = {
        run.id: run
        for study in studies.values()
        for point in study.grid()
        for run in (RunSpec.of(study, point, seed) for seed in study.seeds)
    }
    with ProcessPoolExecutor(joblib.cpu_count(), get_context("spawn")) as pool:
        figures = dict(zip(runs, pool.map(timed, runs.values()), strict=True))
    result.write_text(json.dumps(figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sweep")
    parser.add_argument("result", type=Path)
    parser.add_argument("--set", dest="assignments", action="append", default=[])
    main(**vars(parser.parse_args()))
