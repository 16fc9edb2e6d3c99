"""A kept model, applied to a table's encoded rows or to image files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fairtune.core.counts import Array
from fairtune.core.plugins.code import Code
from fairtune.data.dataset import TableRows
from fairtune.trainers.own.pickled import PickledModel
from fairtune.trainers.protocol import PICKLE, Weights

_CELLS_AT_ONCE = 4 * 10**6


@dataclass(frozen=True)
class Convention:
    """What a kept model takes and gives."""

    channels_first: bool = False
    """Whether it takes images as floats from 0 to 1, by (image, channel, height, width)."""
    gives_logits: bool = False
    threshold: float = 0.5


@dataclass(frozen=True)
class KeptPredictor:
    """A user's model, given its input as `run.data[SPLIT].x` holds it."""

    model: PickledModel
    convention: Convention
    classes: int
    preprocessing: Mapping[str, Any]

    @property
    def threshold(self) -> float:
        return self.convention.threshold

    def scores(self, rows: TableRows) -> Array:
        """Probabilities: by row for two classes, else by (row, class)."""
        parts = _batches(len(rows.numbers), rows.numbers.shape[1] + rows.categories)
        dense = (
            TableRows(rows.numbers[at], rows.codes[at], rows.categories).dense() for at in parts
        )
        return self._as_scores(list(map(self._by_class, dense)))

    def scores_of_pixels(self, images: Array) -> Array:
        """As `scores`, for uint8 images by (image, height, width, channel)."""
        parts = _batches(len(images), images[0].size)
        return self._as_scores([self._by_class(np.array(images[at])) for at in parts])

    def probabilities(self, images: Sequence[Path | bytes]) -> Array:
        """Each class's chance, by (image, class). An image is a file, or its contents."""
        # A table's model is exported without Pillow.
        from fairtune.data.images.decode import decoded
        from fairtune.data.images.digests import read_image_file

        side = self.preprocessing.get("stored_size", self.preprocessing["size"])

        def pixels(index: int) -> Array:
            if isinstance(image := images[index], bytes):
                return decoded(image, side, f"image {index + 1}")
            return decoded(read_image_file(image), side, str(image))

        parts = (range(len(images))[at] for at in _batches(len(images), 3 * side**2))
        return self._joined([self._by_class(np.array(list(map(pixels, at)))) for at in parts])

    def _as_scores(self, parts: list[Array]) -> Array:
        return self._joined(parts)[:, 1] if self.classes == 2 else self._joined(parts)

    def _joined(self, parts: list[Array]) -> Array:
        return np.concatenate([np.empty((0, self.classes)), *parts])

    def _by_class(self, x: Array) -> Array:
        if self.convention.channels_first:
            x = np.ascontiguousarray(x.transpose(0, 3, 1, 2), np.float32) / 255
        output = with_every_class(self.model(x), self.model.known_classes, self.classes)
        if self.classes == 2 and output.shape in ((len(x),), (len(x), 1)):
            first = np.zeros_like(output) if self.convention.gives_logits else 1 - output
            output = np.column_stack([first, output])
        if output.shape != (len(x), self.classes):
            raise ValueError(
                f"its output has the shape {output.shape}, for {len(x):,} rows and "
                f"{self.classes:,} classes"
            )
        if not self.convention.gives_logits:
            return output
        odds = np.exp(output - output.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def load(weights: Weights, about: Mapping[str, Any]) -> KeptPredictor:
    """Unpickle a stored model, which runs the code that the pickle names."""
    model = PickledModel(
        weights[PICKLE], Code.from_json(about["code"]) if "code" in about else None
    )
    convention = Convention(**about[PICKLE])
    return KeptPredictor(model, convention, len(about["classes"]), about["preprocessing"])


def with_every_class(output: Array, known: Any, classes: int) -> Array:
    """An estimator's probabilities of its `known` classes, with zeros for any that train lacks."""
    if known is None or output.shape[1:] != (len(known),) or len(known) >= classes:
        return output
    return np.asarray(output @ np.eye(classes)[np.asarray(known, int)])


def _batches(rows: int, cells_a_row: int) -> list[slice]:
    step = max(1, _CELLS_AT_ONCE // cells_a_row)
    return [slice(start, start + step) for start in range(0, rows, step)]
