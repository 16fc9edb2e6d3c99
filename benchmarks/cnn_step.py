"""CPU time of a training step on 128 digits, as each way to speed it up is added. One thread.

python benchmarks/cnn_step.py    # needs a C++ compiler; bfloat16 is left out where it is emulated
"""

import time

import torch
from torch import nn
from torch.nn import functional

from fairtune.model.images.networks import ConvNet
from fairtune.trainers.runtime import has_native_bfloat16, prepare_device

PLAIN_WAYS = ["float32", "channels-last"] + ["bfloat16"] * has_native_bfloat16("cpu")
WAYS = (*PLAIN_WAYS, "patches as a matrix", "torch.compile")
STEPS = {"compact": 40, "paper": 1}
ROUNDS = 5


def stepper(backbone: str, ways: tuple[str, ...]):
    network = ConvNet(backbone, classes=10)
    images = torch.randint(256, (128, 28, 28, 3), dtype=torch.uint8)
    if "channels-last" in ways:
        network.to(memory_format=torch.channels_last)
    else:
        images = images.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
    if "patches as a matrix" not in ways:
        for block in network.blocks:
            block[0].__class__ = nn.Conv2d
    model = torch.compile(network) if "torch.compile" in ways else network
    optimizer, labels = torch.optim.Adam(network.parameters(), fused=True), torch.arange(128) % 10

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled="bfloat16" in ways):
            loss = functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def main() -> None:
    prepare_device(use_gpu=False, threads=1)
    for backbone, count in STEPS.items():
        steps = {way: stepper(backbone, WAYS[: place + 1]) for place, way in enumerate(WAYS)}
        # Compiled without the patches too, which may stand in the compiler's way.
        steps["torch.compile, no patches"] = stepper(backbone, (*PLAIN_WAYS, WAYS[-1]))
        first, best = {}, dict.fromkeys(steps, float("inf"))
        for _ in range(ROUNDS):
            for way, step in steps.items():
                if way not in first:
                    started = time.perf_counter()
                    step()
                    first[way] = time.perf_counter() - started
                started = time.process_time()
                for _ in range(count):
                    step()
                best[way] = min(best[way], (time.process_time() - started) / count)
        for way, seconds in best.items():
            print(f"{backbone}, {way}: {seconds * 1000:.1f} ms; first step {first[way]:.1f} s")


if __name__ == "__main__":
    main()
