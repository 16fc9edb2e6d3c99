"""The data sets that `data.name` can name, and their settings. Nothing is loaded until asked."""

import hashlib
import pkgutil
from functools import cache
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from fairtune.data.dataset import Dataset
from fairtune.settings import Integer, Number, Seed, Settings

DataKind = Literal["bags", "images"]

BUNDLED = Path(__file__).parent / "bundled"


class DataSettings(Settings):
    kind: ClassVar[DataKind]
    file: ClassVar[Path]
    loader: ClassVar[str]
    """Named, not imported, so that checking a sweep file needs no pandas or scikit-learn."""

    name: str
    seed: Seed = 0

    def load(self) -> Dataset:
        dataset: Dataset = pkgutil.resolve_name(self.loader)(self)
        return dataset

    def contents_hash(self) -> str:
        return _file_hash(self.file)


class AdultSettings(DataSettings):
    kind = "bags"
    file = BUNDLED / "adult.parquet"
    loader = "fairtune.data.adult:load"

    bag_size: Integer = Field(5, ge=1)
    bags: Literal["similar", "random"] = "similar"


class BiasedMnistSettings(DataSettings):
    kind = "images"
    file = BUNDLED / "mnist-masks.npz"
    loader = "fairtune.data.biased_mnist:load"

    q: Number = Field(0.99, ge=0, le=1)


SOURCES: dict[str, type[DataSettings]] = {
    "adult": AdultSettings,
    "biased-mnist": BiasedMnistSettings,
}


@cache
def _file_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
