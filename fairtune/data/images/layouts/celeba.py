"""CelebA (Liu et al., 2015) with `Male` as the class, in torchvision's layout or Kaggle's."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtune.core.counts import Array, Vocabulary
from fairtune.core.errors import InputError, cause, match_name, quoted
from fairtune.core.spelling import spelled
from fairtune.data.images.listing import TEST, TRAIN, VAL, Listing, published
from fairtune.data.images.settings import CelebASettings

_CLASS = "Male"
_IMAGES = "img_align_celeba"


def listing(settings: CelebASettings) -> Listing:
    root = settings.root()
    tables = [_found(root, stem) for stem in ("list_attr_celeba", "list_eval_partition")]
    # The text file's header has no name for its first column, which makes that the index.
    attributes = _read(tables[0], skiprows=1)
    partition = _read(tables[1], header=None, index_col=0).reindex(attributes.index)
    try:
        others = [name for name in attributes.columns if name != _CLASS]
        chosen = [match_name("attribute", name, others) for name in settings.bias]
    except ValueError as error:
        raise InputError(f"{tables[0]}: {spelled('data.bias')}: {error}") from None
    if _CLASS not in attributes or partition.shape[1] != 1:
        raise InputError(f"{root}: expected a column {_CLASS}, and one partition for each image")

    label = _coded(tables[0], attributes[_CLASS], {-1: 0, 1: 1})
    group = {name.lower(): _coded(tables[0], attributes[name], {-1: 0, 1: 1}) for name in chosen}
    split_of = _coded(tables[1], partition.iloc[:, 0], {0: TRAIN, 1: VAL, 2: TEST})
    # Kaggle's archive holds the folder inside another of the same name.
    folder = root / _IMAGES / _IMAGES if (root / _IMAGES / _IMAGES).is_dir() else root / _IMAGES
    files = [f"{folder}/{name}" for name in attributes.index]
    vocabulary = Vocabulary(("female", "male"), dict.fromkeys(group, ("no", "yes")))
    return published(
        files, label, group, vocabulary, split_of, seed=settings.seed, root=root, tables=tables
    )


def _found(root: Path, stem: str) -> Path:
    for path in (root / f"{stem}.txt", root / f"{stem}.csv"):
        if path.is_file():
            return path
    raise InputError(f"{root}: {stem}.txt is missing; get it from {CelebASettings.source}")


def _read(path: Path, **of_text_form: int | None) -> pd.DataFrame:
    form: dict[str, Any] = (
        {"index_col": 0} if path.suffix == ".csv" else {"sep": r"\s+", **of_text_form}
    )
    try:
        table: pd.DataFrame = pd.read_csv(path, **form)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: can't be read: {cause(error)}") from None
    if table.index.has_duplicates:
        raise InputError(f"{path}: {table.index[table.index.duplicated()][0]} is listed twice")
    return table


def _coded(path: Path, column: "pd.Series[int]", codes: dict[int, int]) -> Array:
    coded = pd.to_numeric(column, errors="coerce").map(codes)
    if len(faulty := column.index[coded.isna()]):
        raise InputError(
            f"{path}: {faulty[0]} has {quoted(str(column[faulty[0]]))} for {column.name}, "
            f"where one of {', '.join(map(str, codes))} belongs"
        )
    return np.asarray(coded, np.int64)
