"""Biased-MNIST (Bahng et al., 2020): white digits on a background whose colour gives them away.

FB-Biased-MNIST colours the digit too.
"""

import math
from collections.abc import Mapping

import numpy as np

from fairtune.core.counts import Array, Vocabulary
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
# In the order of the classes, which is one on from the backgrounds' so that no digit vanishes.
FOREGROUNDS = {
    "green": (50, 255, 50),
    "blue": (50, 50, 255),
    "yellow": (225, 225, 50),
    "magenta": (225, 50, 225),
    "cyan": (50, 255, 255),
    "orange": (255, 128, 50),
    "rose": (255, 50, 128),
    "violet": (128, 50, 255),
    "grey": (50, 50, 50),
    "red": (255, 50, 50),
}
_PALETTES = {"background": COLOURS, "foreground": FOREGROUNDS}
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
        q = settings.q if name == "train" else UNBIASED_Q
        group = {each: assign_colours(labels[chosen], q, rng) for each in settings.attributes}
        strokes = np.unpackbits(masks[chosen], axis=1).reshape(-1, _SIDE, _SIDE)
        splits[name] = Split(_paint(strokes, group), labels[chosen], group)
    attributes = {each: tuple(_PALETTES[each]) for each in settings.attributes}
    return Dataset(
        splits,
        Vocabulary(tuple("0123456789"), attributes),
        settings.seed,
        {"size": _SIDE, "range": [-1, 1]},
        recolour=recolour,
    )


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


def recolour(split: Split, count: int) -> Array:
    background = _colours("background", split.group["background"][:count])
    strokes = (split.x[:count] != background[:, None, None]).any(axis=-1).astype(np.uint8)
    copies = [
        _paint(strokes, dict.fromkeys(split.group, np.full(len(strokes), digit)))
        for digit in range(len(COLOURS))
    ]
    return np.stack(copies, axis=1)


def _paint(strokes: Array, group: Mapping[str, Array]) -> Array:
    pairs = np.full((len(strokes), 2, 3), 255, np.uint8)
    for place, attribute in enumerate(group):
        pairs[:, place] = _colours(attribute, group[attribute])
    # As one three-byte item a pixel, which is several times faster than by channel.
    paper, ink = pairs.view("V3").transpose(1, 0, 2)[..., None]
    painted = np.asarray(np.where(strokes, ink, paper))
    return painted.view(np.uint8).reshape(*strokes.shape, 3)


def _colours(attribute: str, codes: Array) -> Array:
    return np.asarray(np.array(list(_PALETTES[attribute].values()), np.uint8)[codes])
