"""Biased-MNIST (Bahng et al., 2020): white digits on a background whose colour gives them away."""

import math

import numpy as np

from fairtune.counts import Array, Vocabulary
from fairtune.data.dataset import SPLITS, Dataset, Split
from fairtune.data.sources import BiasedMnistSettings

COLOURS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "yellow": (225, 225, 0),
    "magenta": (225, 0, 225),
    "cyan": (0, 255, 255),
    "orange": (255, 128, 0),
    "rose": (255, 0, 128),
    "violet": (128, 0, 255),
    "grey": (128, 128, 128),
}
VOCABULARY = Vocabulary(classes=tuple("0123456789"), attributes={"background": tuple(COLOURS)})
UNBIASED_Q = 0.1
_SIDE = 28


def load(settings: BiasedMnistSettings) -> Dataset:
    with np.load(settings.files()[0]) as bundle:
        masks = np.concatenate([bundle["train_masks"], bundle["test_masks"]])
        labels = np.concatenate([bundle["train_labels"], bundle["test_labels"]]).astype(np.int64)
    # A stream for each split, so that q leaves the held-out ones as they are.
    split_rng, *colour_rngs = np.random.default_rng(settings.seed).spawn(1 + len(SPLITS))
    rows = [*np.split(split_rng.permutation(60_000), [50_000, 55_000]), np.arange(60_000, 70_000)]

    splits = {}
    for name, chosen, rng in zip(SPLITS, rows, colour_rngs, strict=True):
        colour = assign_colours(labels[chosen], settings.q if name == "train" else UNBIASED_Q, rng)
        splits[name] = Split(_paint(masks[chosen], colour), labels[chosen], {"background": colour})
    return Dataset(splits, VOCABULARY, settings.seed, {"size": _SIDE, "range": [-1, 1]})


def assign_colours(labels: Array, q: float, rng: np.random.Generator) -> Array:
    """In each class, floor(n·q) images get its own colour; the rest share the others evenly."""
    colour = labels.copy()
    for digit in range(len(COLOURS)):
        members = rng.permutation(np.flatnonzero(labels == digit))
        # Rounded first, since 100 * 0.29 falls just short of 29 in binary.
        conflicting = members[math.floor(round(len(members) * q, 6)) :]
        others = rng.permutation(np.delete(np.arange(len(COLOURS)), digit))
        colour[conflicting] = np.resize(others, len(conflicting))
    return colour


def _paint(packed_masks: Array, colour: Array) -> Array:
    white_strokes = np.unpackbits(packed_masks, axis=1).reshape(-1, _SIDE, _SIDE, 1) * np.uint8(255)
    background = np.array(list(COLOURS.values()), np.uint8)[colour]
    return np.asarray(np.maximum(white_strokes, background[:, None, None, :]))
