"""One run of a study, and the id that is equal for equal runs."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairtune.data.settings import DataSettings
from fairtune.data.sources import SOURCES
from fairtune.spec.model import DATA_PREFIX, Point, StudySpec
from fairtune.trainers.own.settings import NoData, OwnSettings
from fairtune.trainers.protocol import TrainerSettings
from fairtune.trainers.registry import TRAINERS


@dataclass(frozen=True)
class RunSpec:
    trainer: str
    params: TrainerSettings
    data: DataSettings
    data_contents: str
    seed: int

    @classmethod
    def of(cls, study: StudySpec, point: Point, seed: int) -> "RunSpec":
        params, data = split_settings({**study.settings, **point})
        return cls(
            study.trainer,
            TRAINERS[study.trainer].model_validate(params)
            if study.code is None
            else OwnSettings.of(study.code, params, study.as_text),
            SOURCES[data["name"]].model_validate(data) if data else NoData(),
            study.data_contents,
            seed,
        )

    @cached_property
    def id(self) -> str:
        return self._hash(self.params.identity())

    @cached_property
    def shared_id(self) -> str | None:
        """Names the model that must be trained before this run, if there is one."""
        model = self.params.shared_model()
        return None if model is None else self._hash({"shared": model})

    @property
    def settings(self) -> dict[str, Any]:
        return join_settings(self.params, self.data)

    def _hash(self, settings: object) -> str:
        data = [self.data_contents, self.data.identity()]
        identity = [self.trainer, self.params.version, data, settings, self.seed]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


def split_settings(settings: Point) -> tuple[dict[str, Any], dict[str, Any]]:
    """The trainer's keys, and the data's without their prefix."""
    params = {key: value for key, value in settings.items() if not key.startswith(DATA_PREFIX)}
    data = {key.removeprefix(DATA_PREFIX): settings[key] for key in settings if key not in params}
    return params, data


def join_settings(params: TrainerSettings, data: DataSettings) -> dict[str, Any]:
    prefixed = {DATA_PREFIX + key: value for key, value in data.model_dump(mode="json").items()}
    return params.model_dump(mode="json") | prefixed
