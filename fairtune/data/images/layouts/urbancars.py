"""UrbanCars (Li et al., 2023): a folder for each combination of car, background and object."""

from itertools import product

import numpy as np

from fairtune.core.counts import Vocabulary
from fairtune.core.errors import InputError
from fairtune.data.images.files import images_in
from fairtune.data.images.listing import TEST, TRAIN, VAL, Listing, published
from fairtune.data.images.settings import UrbanCarsSettings

_KINDS = ("urban", "country")
_FOLDERS = {
    TRAIN: "bg-0.95_co_occur_obj-0.95/train",
    VAL: "bg-0.5_co_occur_obj-0.5/val",
    TEST: "bg-0.5_co_occur_obj-0.5/test",
}


def listing(settings: UrbanCarsSettings) -> Listing:
    root = settings.root()
    facts: dict[str, tuple[int, ...]] = {}
    for split, codes in product(_FOLDERS, product((0, 1), repeat=3)):
        name = "obj-{}_bg-{}_co_occur_obj-{}".format(*(_KINDS[code] for code in codes))
        # The PNG files beside them are masks.
        found = images_in(root / _FOLDERS[split] / name, "*.jpg")
        if not found:
            raise InputError(f"{root / _FOLDERS[split] / name}: holds no .jpg file")
        facts |= {str(path): (split, *codes) for path in found}
    split_of, car, *biases = np.array(list(facts.values())).T
    every = dict(zip(settings.biases, biases, strict=True))
    group = {name: every[name] for name in settings.bias}
    vocabulary = Vocabulary(_KINDS, dict.fromkeys(group, _KINDS))
    return published(list(facts), car, group, vocabulary, split_of, seed=settings.seed, root=root)
