"""A pretrained ResNet-18 on image files, from the table to the Grad-CAM grid.

    python benchmarks/image_files.py FOLDER

Writes 5,100 of the bundled digits as JPEG files on noisy coloured backgrounds, with a table of
them, and sweeps vanilla beside BAdd. The weights come from the Hugging Face Hub.
"""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from fairtune.data.sources import BiasedMnistSettings

SIZES = {"train": 3000, "val": 1000, "audit": 100, "test": 1000}
SWEEP = """\
trainer: badd
data: {name: images, path: digits.csv, label: digit, bias: colour, split: split, size: 32}
params: {backbone: resnet18, pretrained: true, epochs: 6, batch_size: 64, mixed_precision: true}
seeds: [0, 1, 2]
objectives: [unbiased_accuracy, conflicting_accuracy]
studies:
  vanilla: {params: {method: vanilla}}
  badd: {params: {method: badd}}
"""


def write_images(folder: Path) -> None:
    data = BiasedMnistSettings(name="biased-mnist", q=0.95).load()
    colours, rng = data.vocabulary.attributes["background"], np.random.default_rng(0)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    with (folder / "digits.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file", "digit", "colour", "split"])
        for name, count in SIZES.items():
            split = data[name]
            for row in range(count):
                noisy = (split.x[row] + rng.normal(0, 20, split.x[row].shape)).clip(0, 255)
                image, path = Image.fromarray(noisy.astype(np.uint8)), f"images/{name}-{row}.jpg"
                image.resize(tuple(rng.integers(60, 120, 2).tolist())).save(folder / path)
                table.writerow([path, split.y[row], colours[split.group["background"][row]], name])


if __name__ == "__main__":
    target = Path(sys.argv[1])
    write_images(target)
    (target / "digits.yaml").write_text(SWEEP)
    for arguments in (["sweep", "digits.yaml"], ["gradcam", "digits"]):
        subprocess.run([sys.executable, "-m", "fairtune", *arguments], cwd=target, check=True)
