"""A run's weights, with what its file says about them."""

import json
import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError, safe_open

from fairtune.errors import InputError
from fairtune.trainers.protocol import Weights
from fairtune.trainers.registry import PREDICTORS, TRAINERS

MODEL_FORMAT = 1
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
        if about.get("format", 0) > MODEL_FORMAT or about.get("trainer") not in PREDICTORS:
            raise InputError(f"{path}: not a model that this version of fairtune can read")
        return model

    @property
    def takes_images(self) -> bool:
        return TRAINERS[self.about["trainer"]].data_kind == "images"

    def predictor(self) -> Any:
        return pkgutil.resolve_name(PREDICTORS[self.about["trainer"]])(self.weights, self.about)
