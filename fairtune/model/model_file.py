"""A run's weights, with what its file says about them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from fairtune.core.errors import InputError
from fairtune.core.plugins.code import Code
from fairtune.core.tensors import Tensors
from fairtune.trainers.protocol import PICKLE, Weights
from fairtune.trainers.record import Trainer
from fairtune.trainers.registry import restored

WEIGHTS_FILE = "model.safetensors"


@dataclass(frozen=True)
class ModelFile:
    """A stored or exported model."""

    weights: Weights
    about: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises `InputError` for a file that is damaged, or is no model of fairtune's."""
        file = Tensors.read(path)
        if not {"trainer", "settings", "classes", "preprocessing"} <= file.about.keys():
            raise InputError(f"{path}: not a model that this version of fairtune can read")
        return cls(dict(file.arrays), dict(file.about))

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        """Read an exported model's file. Raises `InputError` for any other folder."""
        if not (weights := folder / "data" / WEIGHTS_FILE).is_file():
            raise InputError(f"{folder}: expected a folder that `fairtune export` wrote")
        return cls.read(weights)

    @property
    def takes_images(self) -> bool:
        """Whether its input is images, and not the rows of a table."""
        return "means" not in self.about["preprocessing"]

    @property
    def holds_code(self) -> bool:
        """Whether the file holds the source of a user's trainer, which loading it runs."""
        return "code" in self.about

    @property
    def holds_pickle(self) -> bool:
        """Whether the model is a pickle, which can run any code when it is loaded."""
        return PICKLE in self.about

    @cached_property
    def trainer(self) -> Trainer:
        """The trainer that made it."""
        code = Code.from_json(self.about["code"]) if self.holds_code else None
        return restored(self.about["trainer"], code, ())

    @property
    def requirements(self) -> tuple[str, ...]:
        """The packages that predicting needs, beyond those that read the input."""
        return (*self.trainer.requirements, *self.about.get("requirements", ()))

    def with_paths_of(self, latest: Mapping[str, Any]) -> Self:
        """This model, with the files that it names where the study's `latest` settings say."""
        moved = {key: latest[key] for key in self.trainer.settings.paths if key in latest}
        return replace(self, about=self.about | {"settings": self.about["settings"] | moved})

    def bundled(self, path: Path, latest: Mapping[str, Any]) -> Self:
        """This model with all the weights that it needs. If it lacked any, `path` is rewritten.

        The study's `latest` settings tell where its files lie now.
        """
        bundle, about = self.trainer.bundle, self.with_paths_of(latest).about
        if bundle is None or (weights := bundle(self.weights, about)) is self.weights:
            return self
        Tensors(weights, self.about).write(path)
        return replace(self, weights=weights)

    def predictor(self) -> Any:
        """What the trainer's `load` makes of it."""
        if self.trainer.load is None:
            raise InputError(f"the trainer {self.trainer.name} has no `load`, so it can't predict")
        return self.trainer.load(self.weights, self.about)
