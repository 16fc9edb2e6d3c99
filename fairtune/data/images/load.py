"""A listing of image files as four splits, decoded before any training starts."""

from collections.abc import Iterator
from itertools import combinations
from typing import cast

import numpy as np

from fairtune.counts import Array
from fairtune.data.dataset import SPLITS, Dataset, Split
from fairtune.data.images.cache import CachedImages
from fairtune.data.images.digests import digests_of
from fairtune.data.images.listing import TRAIN, UNUSED, Listing
from fairtune.data.images.settings import ImageFileSettings, ImageTableSettings
from fairtune.errors import InputError, quoted

_NAMES_LISTED = 12


def load(settings: ImageFileSettings) -> Dataset:
    listing = settings.listing()
    digests = digests_of(listing.files)
    _check_splits(listing, settings.title)
    splits = {}
    for index, name in enumerate(SPLITS):
        rows = np.flatnonzero(listing.split_of == index)
        # By content, so that the order of a table's rows or a folder's files changes no run.
        rows = rows[np.lexsort([listing.label[rows], digests[rows]])]
        images = CachedImages(
            [listing.files[row] for row in rows.tolist()], digests[rows], settings.stored_size
        )
        images.ensure()
        group = {attribute: codes[rows] for attribute, codes in listing.group.items()}
        splits[name] = Split(cast(Array, images), listing.label[rows], group, rows=digests[rows])
    preprocessing: dict[str, object] = {"size": settings.size, "stored_size": settings.stored_size}
    if isinstance(settings, ImageTableSettings):
        preprocessing["file"] = settings.file
    notices = [_summary(listing), *listing.notices, *_about_copies(listing, digests)]
    return Dataset(
        splits,
        listing.vocabulary,
        settings.seed,
        preprocessing,
        notices=tuple(f"{settings.title.rpartition('/')[2]}: {each}" for each in notices),
    )


def _check_splits(listing: Listing, title: str) -> None:
    for index, name in enumerate(SPLITS):
        if index not in listing.split_of:
            raise InputError(f"{title}: the {name} split has no image")
    trained = set(listing.label[listing.split_of == TRAIN].tolist())
    for code, name in enumerate(listing.vocabulary.classes):
        if code not in trained:
            raise InputError(
                f"{title}: no training image has the label {quoted(name)}; "
                "correct it if it is a slip, or add some"
            )


def _summary(listing: Listing) -> str:
    """How the data was understood, so that a misreading shows before any training."""
    used = listing.split_of != UNUSED
    columns = {
        "classes": (listing.vocabulary.classes, listing.label),
        **{
            name: (listing.vocabulary.attributes[name], each)
            for name, each in listing.group.items()
        },
    }
    sizes = " / ".join(f"{size:,}" for size in np.bincount(listing.split_of[used]))
    parts = [f"{sizes} images in {' / '.join(SPLITS)}"]
    for title, (names, codes) in columns.items():
        counts = np.bincount(codes[used], minlength=len(names))
        shown = [f"{name} {count:,}" for name, count in zip(names, counts, strict=True)]
        more = ", ..." if len(shown) > _NAMES_LISTED else ""
        parts.append(f"{title}: {', '.join(shown[:_NAMES_LISTED])}{more}")
    return "; ".join(parts)


def _about_copies(listing: Listing, digests: Array) -> Iterator[str]:
    of_split = {name: digests[listing.split_of == index] for index, name in enumerate(SPLITS)}
    for earlier, later in combinations(SPLITS, 2):
        if copies := np.isin(of_split[later], of_split[earlier]).sum():
            yield f"{copies:,} of the {later} images are in {earlier} too, which flatters {later}"
    used = np.flatnonzero(listing.split_of != UNUSED)
    order = used[np.argsort(digests[used], kind="stable")]
    cells = listing.vocabulary.cells_of(listing.label, listing.group)[order]
    if len(at_odds := order[1:][(np.diff(digests[order]) == 0) & (np.diff(cells) != 0)]):
        yield (
            f"{len(at_odds):,} images are identical to one with another label or bias, "
            f"such as {listing.files[at_odds[0]]}"
        )
