"""Make the bundled MNIST bit masks from the four gzipped IDX files.

python scripts/bundle_mnist.py FOLDER_WITH_THE_FILES fairtune/data/bundled/mnist-masks.npz
"""

import gzip
import sys
from pathlib import Path

import numpy as np

IMAGE_HEADER_BYTES = 16
LABEL_HEADER_BYTES = 8


def read_idx(path: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def read_published(folder: Path) -> dict[str, np.ndarray]:
    arrays = {}
    for part, prefix in (("train", "train"), ("test", "t10k")):
        pixels = read_idx(folder / f"{prefix}-images-idx3-ubyte.gz", IMAGE_HEADER_BYTES)
        labels = read_idx(folder / f"{prefix}-labels-idx1-ubyte.gz", LABEL_HEADER_BYTES)
        arrays[f"{part}_masks"] = np.packbits(pixels.reshape(len(labels), -1) > 0, axis=1)
        arrays[f"{part}_labels"] = labels
    return arrays


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    np.savez_compressed(target, **read_published(source))
