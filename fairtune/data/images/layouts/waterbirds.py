"""Waterbirds (Sagawa et al., 2019), from its `metadata.csv`."""

import numpy as np

from fairtune.core.counts import Array, Vocabulary
from fairtune.data.images.files import named_files
from fairtune.data.images.listing import TEST, TRAIN, VAL, Listing, published
from fairtune.data.images.settings import WaterbirdsSettings
from fairtune.data.table.columns.cells import Column
from fairtune.data.table.read.reader import read_table

_COLUMNS = ("img_filename", "y", "split", "place")
_VOCABULARY = Vocabulary(("landbird", "waterbird"), {"place": ("land", "water")})


def listing(settings: WaterbirdsSettings) -> Listing:
    root = settings.root()
    path = root / "metadata.csv"
    table = read_table(
        path, [("waterbirds", name) for name in _COLUMNS], is_read=_COLUMNS.__contains__
    )
    return published(
        named_files(table["img_filename"], root),
        _coded(table["y"], [0, 1]),
        {"place": _coded(table["place"], [0, 1])},
        _VOCABULARY,
        _coded(table["split"], [TRAIN, VAL, TEST]),
        seed=settings.seed,
        root=root,
        tables=[path],
    )


def _coded(column: Column, codes: list[int]) -> Array:
    """The file numbers its values from 0."""
    written = [str(number) for number in range(len(codes))]
    column.refuse(~column.holds(written), f"is none of {', '.join(written)}")
    return np.select([column.holds([each]) for each in written], codes)
