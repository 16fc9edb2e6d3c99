"""Copies of an image: in several splits they void a certificate, and in one they count once."""

import hashlib
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fairtune.core.counts import Array
from fairtune.data.dataset import SPLITS
from fairtune.data.images.cache import CachedImages
from fairtune.data.images.listing import Listing
from fairtune.findings import Finding
from fairtune.findings.images import duplicate_images


def pictures_of(splits: Sequence[CachedImages]) -> Array:
    """For each image in turn, a number that is equal where the pixels are, however it is saved."""
    every = [image for split in splits for image in np.asarray(split)]
    # One line of pixels tells most images apart, so that few are read whole.
    picture = np.array([_digest(image[len(image) // 2]) for image in every])
    _, line, counts = np.unique(picture, return_inverse=True, return_counts=True)
    for at in np.flatnonzero(counts[line] > 1):
        picture[at] = _digest(every[at])
    return picture


def copies_fault(listing: Listing, picture: Array) -> Finding | None:
    """The finding, if any, that files with the same `picture` lie in several splits."""
    of_split = {name: picture[listing.split_of == index] for index, name in enumerate(SPLITS)}
    found, shared = [], []
    for earlier, later in combinations(SPLITS, 2):
        if len(copies := of_split[later][np.isin(of_split[later], of_split[earlier])]):
            found.append((later, earlier, len(copies)))
            shared.append(copies[0])
    if not found:
        return None
    places = np.flatnonzero(picture == shared[0])
    other = places[listing.split_of[places] != listing.split_of[places[0]]][0]
    return duplicate_images(found, [listing.files[places[0]], listing.files[other]])


def _digest(pixels: Array) -> int:
    return int.from_bytes(hashlib.sha256(pixels.tobytes()).digest()[:7])
