"""The file of a table's group model, with its guesses for the held-out rows. Runs share it."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fairtune.core.errors import InputError
from fairtune.core.tensors import Tensors
from fairtune.data.dataset import HELD_OUT, Dataset
from fairtune.data.settings import PATH_KEYS
from fairtune.rules.group_model import GroupGuesser, GroupModel, train_group_model
from fairtune.rules.rule import Chances
from fairtune.store.folder import SweepFolder

_NO_PART_OF_THE_ROWS = (*PATH_KEYS, "bags", "bag_size")


def group_model_path(folder: SweepFolder, contents: str, data: Mapping[str, Any]) -> Path:
    """Where the group model of the table with this hash and these `data` keys lies."""
    settings = {key: value for key, value in data.items() if key not in _NO_PART_OF_THE_ROWS}
    key = hashlib.sha256(json.dumps([contents, settings], sort_keys=True).encode()).hexdigest()
    return folder.path / "groups" / f"{key[:16]}.safetensors"


@dataclass(frozen=True)
class StoredGroupModel:
    """A group model, and the chances that it gives each held-out row."""

    file: Tensors

    @classmethod
    def train(cls, data: Dataset) -> Self:
        """Train a table's group model."""
        model = train_group_model(data)
        guess = GroupGuesser(model, model, data.preprocessing)
        arrays = {
            f"{split}/{attribute}": chances
            for split in HELD_OUT
            for attribute, chances in guess(data.table_rows(split)).items()
        }
        about = {"model": model, "scored_instances": data.scored_instances_hash()}
        return cls(Tensors(arrays, about | {"checksum": Tensors(arrays, about).checksum}))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises `InputError` if the file is damaged."""
        file = Tensors.read(path)
        about = dict(file.about)
        if about.pop("checksum", None) != Tensors(file.arrays, about).checksum:
            raise InputError(f"{path}: the file is damaged; delete it, and it is made again")
        return cls(file)

    @property
    def checksum(self) -> str:
        return str(self.file.about["checksum"])

    @property
    def model(self) -> GroupModel:
        return dict(self.file.about["model"])

    @property
    def scored_instances(self) -> str:
        """That of the runs whose held-out rows and groups are this model's."""
        return str(self.file.about["scored_instances"])

    def chances(self, split: str) -> Chances:
        """The guesses for one split's rows."""
        return {attribute: self.file.arrays[f"{split}/{attribute}"] for attribute in self.model}
