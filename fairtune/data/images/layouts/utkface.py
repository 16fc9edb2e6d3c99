"""Biased-UTKFace (Hong and Yang, 2021), from files named `age_gender_race_date.jpg.chip.jpg`."""

import re

import numpy as np

from fairtune.core.counts import Array, Vocabulary
from fairtune.core.errors import InputError
from fairtune.data.images.files import images_in
from fairtune.data.images.listing import TRAIN, UNUSED, Listing, splits_by_content
from fairtune.data.images.settings import UtkFaceSettings
from fairtune.findings.images import misnamed_images

# Two of the published names are misspelt after the third field, which does no harm.
_NAME = re.compile(r"(\d{1,3})_([01])_([0-4])_")
_VALUES = {"race": ("white", "other"), "age": ("20 and over", "10 and under")}
_CONFLICTING_TO_ALIGNED = 0.1


def listing(settings: UtkFaceSettings) -> Listing:
    root = settings.root()
    names = {path: _NAME.match(path.name) for path in images_in(root, "*")}
    fields = {str(path): match.groups() for path, match in names.items() if match}
    if not fields:
        raise InputError(f"{root}: no file is named like 25_1_0_20170116174525125.jpg.chip.jpg")
    age, gender, race = np.array(list(fields.values()), np.int64).T
    [attribute] = settings.bias
    bias = (race > 0 if attribute == "race" else age <= 10).astype(np.int64)

    assert not isinstance(settings.split, str)
    split_of = splits_by_content(list(fields), settings.split, settings.seed)
    if attribute == "age":
        split_of[(age > 10) & (age < 20)] = UNUSED
    split_of[_cut(split_of == TRAIN, gender, bias, settings.seed)] = UNUSED
    unnamed = [path.name for path, match in names.items() if not match]
    return Listing(
        list(fields),
        gender,
        {attribute: bias},
        Vocabulary(("male", "female"), {attribute: _VALUES[attribute]}),
        split_of,
        root=root,
        findings=[misnamed_images(len(unnamed), unnamed[0])] if unnamed else [],
    )


def _cut(in_train: Array, gender: Array, bias: Array, seed: int) -> Array:
    """The rows to drop so that, within each bias value, the other gender is a tenth as many."""
    rng, dropped = np.random.default_rng([seed, 1]), []
    for value in (0, 1):
        aligned = np.sum(in_train & (bias == value) & (gender == value))
        conflicting = np.flatnonzero(in_train & (bias == value) & (gender != value))
        dropped.append(rng.permutation(conflicting)[int(aligned * _CONFLICTING_TO_ALIGNED) :])
    return np.concatenate(dropped)
