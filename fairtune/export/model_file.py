"""A run's weights, with what its file says about them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError, safe_open

from fairtune.errors import InputError
from fairtune.trainers.protocol import Weights
from fairtune.trainers.registry import BUILT_IN

MODEL_FORMAT = 2
WEIGHTS_FILE = "model.safetensors"


@dataclass(frozen=True)
class ModelFile:
    weights: Weights
    about: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with safe_open(path, "np") as file:
                about = {
                    key.removeprefix("fairtune."): json.loads(value)
                    for key, value in (file.metadata() or {}).items()
                }
                model = cls({name: file.get_tensor(name) for name in file.keys()}, about)  # noqa: SIM118
        except (OSError, ValueError, SafetensorError) as error:
            raise InputError(f"{path}: the file is damaged: {error}") from None
        if about.get("format", 0) > MODEL_FORMAT or about.get("trainer") not in BUILT_IN:
            raise InputError(f"{path}: not a model that this version of fairtune can read")
        return model

    @property
    def takes_images(self) -> bool:
        return "images" in BUILT_IN[self.about["trainer"]].inputs

    def predictor(self) -> Any:
        load: Any = BUILT_IN[self.about["trainer"]].load
        return load(self.weights, self.about)
