"""Reading images to predict for, as they were prepared for training. It needs no PyTorch."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairtune.core.counts import Array
from fairtune.data.images.decode import decoded
from fairtune.data.images.digests import read_image_file


def stored_size(preprocessing: Mapping[str, Any]) -> int:
    """The side that images are decoded to. It is over their `size` if the middle is cropped."""
    return int(preprocessing.get("stored_size", preprocessing["size"]))


def pixels_in_batches(images: Sequence[Path | bytes], side: int, step: int) -> Iterator[Array]:
    """Decode files, or their contents, to uint8 by (image, height, width, channel)."""

    def pixels(index: int) -> Array:
        if isinstance(image := images[index], bytes):
            return decoded(image, side, f"image {index + 1}")
        return decoded(read_image_file(image), side, str(image))

    for start in range(0, len(images), step):
        yield np.array([pixels(index) for index in range(len(images))[start:][:step]])
