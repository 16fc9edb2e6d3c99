"""A model of images: from files, or their contents, to classes and scores."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from fairtune.core.counts import Array
from fairtune.core.errors import InputError
from fairtune.data.images.files import listed_images
from fairtune.model.model_file import ModelFile

IMAGE = "image"


class ImageModel:
    """Decodes images as they were for training, and predicts for them."""

    def __init__(self, file: ModelFile) -> None:
        self._file = file
        self._predictor = file.predictor()

    def predict_file(self, path: Path) -> pd.DataFrame:
        """Predict for an image, a folder of them, or those that a table lists."""
        files = listed_images(path, self._file.about)
        return pd.DataFrame({"file": list(map(str, files))}).join(self._predict(files))

    def predict_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Predict for the column `image`, of files' bytes or paths."""
        if IMAGE not in frame:
            raise InputError(f"the input needs a column {IMAGE!r}, of image files' bytes")
        images = [_image(cell, number) for number, cell in enumerate(frame[IMAGE], start=1)]
        return self._predict(images).set_axis(frame.index)

    def decide(self, images: Sequence[Path | bytes]) -> tuple[Array, Array]:
        """Each image's class, and its score for the second of two classes, or else for each."""
        probabilities = self._predictor.probabilities(images).astype(np.float64)
        score = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
        rule = self._file.rule
        predicted = rule.margins(score, {}) >= 0 if rule else probabilities.argmax(axis=1)
        return predicted.astype(int), score

    def _predict(self, images: Sequence[Path | bytes]) -> pd.DataFrame:
        return self._file.output(*self.decide(images))


def _image(cell: object, number: int) -> Path | bytes:
    """Text is never taken for a path: a server's client must not name the server's files."""
    if isinstance(cell, Path):
        return cell
    # Under `inputs` or `instances`, MLflow's server hands base64 on as bytes, still encoded.
    content = bytes(cell) if isinstance(cell, bytes) else str(cell).encode(errors="replace")
    with suppress(ValueError):
        return base64.b64decode(b"".join(content.splitlines()), validate=True)
    if isinstance(cell, bytes):
        return content
    raise InputError(f"image {number}: expected a file's bytes, those in base64, or a pathlib.Path")
