"""Corrupted-CIFAR10 (Nam et al., 2020; Lee et al., 2021), from files named `ID_LABEL_BIAS.png`."""

import re

import numpy as np

from fairtune.counts import Vocabulary
from fairtune.data.images.files import images_in
from fairtune.data.images.listing import TEST, TRAIN, UNUSED, VAL, Listing, published
from fairtune.data.images.settings import CIFAR_FOLDERS, CorruptedCifarSettings
from fairtune.errors import InputError

_CLASSES = (
    "airplane",
    "automobile",
    "bird",
    "cat",
    "deer",
    "dog",
    "frog",
    "horse",
    "ship",
    "truck",
)
_VOCABULARY = Vocabulary(_CLASSES, {"corruption": tuple("0123456789")})
_PARTS = {"align": TRAIN, "conflict": TRAIN, "valid": VAL}
_NAME = re.compile(r"_(\d)_(\d)$")


def listing(settings: CorruptedCifarSettings) -> Listing:
    root = settings.root()
    folders = {"test": TEST} | {
        f"{share}/{part}": split if q == settings.q else UNUSED
        for q, share in CIFAR_FOLDERS.items()
        for part, split in _PARTS.items()
    }
    facts = {}
    for folder, split in folders.items():
        found = images_in(root / folder, "*/*")
        if not found and split != UNUSED:
            raise InputError(f"{root / folder}: holds no image; get it from {settings.source}")
        for path in found:
            if not (match := _NAME.search(path.stem)):
                raise InputError(f"{path}: its name doesn't end in _LABEL_BIAS, like 7_3_5.png")
            facts[str(path)] = (split, *map(int, match.groups()))
    split_of, label, bias = np.array(list(facts.values())).T
    return published(
        list(facts),
        label,
        {"corruption": bias},
        _VOCABULARY,
        split_of,
        seed=settings.seed,
        root=root,
    )
