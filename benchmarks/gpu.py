"""On a GPU: one FMIL model against packs, and the BAdd paper's network in images a second.

python benchmarks/gpu.py
python benchmarks/gpu.py --device cpu --widths 4 --epochs 1 --images 128    # checks this script

It needs no Ray, Optuna or MLflow. Times are by the clock, after a warm-up, and include validation.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import torch
from packs import train_pack

from fairtune.data.dataset import Dataset, Split
from fairtune.data.sources import AdultSettings, BiasedMnistSettings
from fairtune.trainers.images.settings import BaddSettings, ImageSettings
from fairtune.trainers.protocol import Job, Trained
from fairtune.trainers.registry import BUILT_IN
from fairtune.trainers.runtime import has_native_bfloat16, prepare_device


def fmil(device: str, widths: list[int], epochs: int) -> None:
    adult = AdultSettings(name="adult").load()

    def seconds_a_run(width: int) -> float:
        train_pack(adult, width, 1, device)
        # A pack ends by copying its results to the host, which waits for the device.
        started = time.perf_counter()
        train_pack(adult, width, epochs, device)
        return (time.perf_counter() - started) / width

    alone = seconds_a_run(1)
    print(f"FMIL on Adult, {epochs} epochs, one model: {alone:.3f} s", flush=True)
    for width in widths:
        each = seconds_a_run(width)
        print(
            f"a pack of {width}: {each:.4f} s a run, {alone / each:.1f} times as fast", flush=True
        )


def badd(device: str, images: int) -> None:
    digits = _first(BiasedMnistSettings(name="biased-mnist").load(), images)
    for is_mixed in (False, True) if has_native_bfloat16(device) else (False,):
        for method in ("vanilla", "badd"):
            settings = BaddSettings(
                method=method, backbone="paper", epochs=2, bias_steps=0, mixed_precision=is_mixed
            )
            rate = len(digits["train"].y) / _second_epochs_seconds(digits, settings, device)
            name = f"the paper's network, {method}, {'bfloat16' if is_mixed else 'float32'}"
            print(f"{name}: {rate:,.0f} images a second", flush=True)


def _second_epochs_seconds(data: Dataset, settings: ImageSettings, device: str) -> float:
    ends = []
    job = Job(data, [settings], 0, device, on_epoch=lambda *_: ends.append(time.perf_counter()))
    [outcome] = BUILT_IN["badd"].train(job)
    if not isinstance(outcome, Trained):
        raise RuntimeError(f"the run didn't finish: {outcome}")
    return ends[1] - ends[0]


def _first(data: Dataset, images: int) -> Dataset:
    """So many to train on, and a tenth as many in each other split."""

    def cut(split: Split, rows: int) -> Split:
        group = {attribute: codes[:rows] for attribute, codes in split.group.items()}
        return Split(np.asarray(split.x)[:rows], split.y[:rows], group)

    splits = {name: cut(split, -(-images // 10)) for name, split in data.splits.items()}
    return replace(data, splits=splits | {"train": cut(data["train"], images)}, recolour=None)


def main(device: str, widths: list[int], epochs: int, images: int) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        print("No CUDA device here, so nothing is measured.")
        return
    prepare_device(use_gpu=device == "cuda", threads=1)
    name = torch.cuda.get_device_name() if device == "cuda" else "One CPU thread"
    print(f"{name}, PyTorch {torch.__version__}", flush=True)
    fmil(device, widths, epochs)
    badd(device, images)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--widths", type=int, nargs="+", default=[16, 64, 256, 1024])
    parser.add_argument("--epochs", type=int, default=30, help="of FMIL")
    parser.add_argument("--images", type=int, default=50_000, help="to train BAdd on")
    main(**vars(parser.parse_args()))
