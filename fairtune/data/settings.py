"""What the settings of every data set share. Nothing is loaded until asked."""

import hashlib
import pkgutil
from functools import cache
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field

from fairtune.data.dataset import Dataset
from fairtune.errors import InputError
from fairtune.metrics import ACCURACY_GAP
from fairtune.settings import Integer, Seed, Settings

DataKind = Literal["table", "bags", "images"]

MAX_FILE_BYTES = 2 * 10**9


class DataSettings(Settings):
    kind: ClassVar[DataKind]
    loader: ClassVar[str]
    """Named, not imported, so that checking a sweep file needs no pandas or scikit-learn."""
    choose_files: ClassVar[tuple[str, ...]] = ("name", "path")
    """These can't be swept: a study has one `contents_hash`."""

    name: str
    seed: Seed = 0

    @property
    def title(self) -> str:
        """What messages call the data."""
        return self.name

    @property
    def has_instance_labels(self) -> bool:
        return True

    def lacks_for(self, metric: str) -> str | None:
        """What the data would need for that metric to exist."""
        return {
            "bag_accuracy": None if self.kind == "bags" else "bags",
            "in_distribution_accuracy": None if self.kind == "images" else "images",
            ACCURACY_GAP: None if self.kind == "images" else "images",
            "feature_similarity": "recoloured copies of its images",
        }.get(metric)

    def files(self) -> list[Path]:
        raise NotImplementedError

    def fetched(self, data_dir: Path) -> Self:
        """These settings, once whatever they need is on this machine."""
        return self

    def unused(self) -> set[str]:
        # The contents count, not where they lie.
        return {"path"}

    def load(self) -> Dataset:
        dataset: Dataset = pkgutil.resolve_name(self.loader)(self)
        return dataset

    def contents_hash(self) -> str:
        first, *others = map(file_hash, self.files())
        return (
            hashlib.sha256("".join([first, *others]).encode()).hexdigest() if others else first
        )[:16]


class BagSettings(DataSettings):
    kind = "bags"

    bag_size: Integer = Field(5, ge=1)
    bags: Literal["similar", "random"] = "similar"


def file_hash(path: Path) -> str:
    try:
        facts = path.stat()
        if facts.st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: the file is over the limit of 2 GB")
        return _hash_as_of(path, facts.st_mtime_ns, facts.st_size)
    except OSError as error:
        raise InputError(f"{path}: can't be read: {error.strerror}") from None


@cache
def _hash_as_of(path: Path, modified: int, size: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
