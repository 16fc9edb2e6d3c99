"""Corrupted-CIFAR10 (Nam et al., 2020; Lee et al., 2021), from files named `ID_LABEL_BIAS.png`."""

import re
from dataclasses import replace

import numpy as np

from fairtune.core.counts import Vocabulary
from fairtune.core.errors import InputError
from fairtune.data.images.digests import digests_of
from fairtune.data.images.files import images_in
from fairtune.data.images.listing import (
    AUDIT,
    TEST,
    TRAIN,
    UNUSED,
    VAL,
    Listing,
    half_of,
    published,
)
from fairtune.data.images.settings import CIFAR_FOLDERS, CorruptedCifarSettings
from fairtune.findings import Finding
from fairtune.findings.images import biased_valid_folder
from fairtune.metrics.val_cells import bias_shift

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
    parts = _PARTS | ({"valid": UNUSED} if settings.val_from == "test" else {})
    folders = {"test": TEST} | {
        f"{share}/{part}": split if q == settings.q else UNUSED
        for q, share in CIFAR_FOLDERS.items()
        for part, split in parts.items()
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
    files, group = list(facts), {"corruption": bias}
    if settings.val_from == "test":
        cells = _VOCABULARY.cells_of(label, group)
        split_of[half_of(split_of == TEST, digests_of(files), cells, settings.seed)] = VAL
    whole = published(files, label, group, _VOCABULARY, split_of, seed=settings.seed, root=root)
    fault = _biased_valid(whole)
    return replace(whole, split_fault=fault, findings=[fault] if fault else [])


def _biased_valid(found: Listing) -> Finding | None:
    """The finding, if any, that this copy's `valid` folder is far more biased than test."""
    train, valid, test = (
        _VOCABULARY.cell_counts(found.label[rows], {"corruption": found.group["corruption"][rows]})
        for rows in (np.isin(found.split_of, each) for each in (TRAIN, (VAL, AUDIT), TEST))
    )
    shift = bias_shift(_VOCABULARY, train, valid, test)
    return biased_valid_folder(*shift) if shift else None
