"""One run of a study, and the id that is equal for equal runs."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairtune.data.none import NoData
from fairtune.data.settings import DataSettings
from fairtune.data.sources import SOURCES
from fairtune.spec.model import DATA_PREFIX, Choice, Dimension, Point, StudySpec
from fairtune.spec.text_values import from_text, to_text
from fairtune.trainers.protocol import TrainerSettings
from fairtune.trainers.record import Trainer


@dataclass(frozen=True)
class RunSpec:
    """One model to train: a trainer, its settings, its data and a seed."""

    trainer: Trainer
    params: TrainerSettings
    data: DataSettings
    data_contents: str
    seed: int
    as_text: tuple[str, ...] = ()
    """The settings that results hold as text."""

    @classmethod
    def of(cls, study: StudySpec, point: Point, seed: int) -> "RunSpec":
        """The run of a study at one point of its space."""
        params, data = split_settings({**study.settings, **point})
        params |= {key: from_text(params[key]) for key in study.as_text}
        trainer = study.record
        source = SOURCES[data["name"]].model_validate(data) if data else NoData()
        return cls(
            trainer,
            trainer.settings.model_validate(params),
            source.as_plain_table() if study.plain_table else source,
            study.data_contents,
            seed,
            study.as_text,
        )

    @classmethod
    def typical(cls, study: StudySpec, changed: Mapping[str, Any] = {}) -> "RunSpec":
        """The run at each swept key's first choice or its range's middle, but for the `changed`."""
        point = {key: dimension.typical() for key, dimension in study.space.items()}
        return cls.of(study, {**point, **changed}, study.seeds[0])

    def __getstate__(self) -> dict[str, Any]:
        # The settings' class may be a user's, which only the trainer can find on another node.
        return vars(self) | {"params": self.params.__getstate__()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        params = object.__new__(state["trainer"].settings)
        params.__setstate__(state["params"])
        vars(self).update(state, params=params)

    @cached_property
    def id(self) -> str:
        """A hash of all that decides the run's result."""
        params, code = self.params.identity(), self.trainer.code
        return self._hash({"source": code.digest, "params": params} if code else params)

    @cached_property
    def shared_id(self) -> str | None:
        """The id of the model that must be trained before this run, if there is one."""
        return self._id_of_part("shared", self.params.shared_model())

    @cached_property
    def start_id(self) -> str | None:
        """The id of its training up to the last stage, if other runs may have that in common."""
        return self._id_of_part("start", self.params.shared_start())

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, as the results hold it."""
        settings = join_settings(self.params, self.data)
        return settings | {key: to_text(settings[key]) for key in self.as_text}

    def _id_of_part(self, part: str, settings: object) -> str | None:
        source = {"source": self.trainer.code.digest} if self.trainer.code else {}
        return None if settings is None else self._hash({part: settings, **source})

    def _hash(self, settings: object) -> str:
        data = [self.data_contents, self.data.identity()]
        identity = [self.trainer.name, self.trainer.version, data, settings, self.seed]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


def first_point(study: StudySpec) -> Point:
    """The values that a search starts at: defaults, where the trainer asks and the space allows."""
    if not study.record.starts_at_defaults:
        return {}
    fields = study.record.settings.model_fields
    defaults = {key: fields[key].default for key in study.space if key in fields}
    return {key: value for key, value in defaults.items() if _holds(study.space[key], value)}


def _holds(dimension: Dimension, value: Any) -> bool:
    if isinstance(dimension, Choice) or dimension.step:
        return value in dimension.grid()
    return isinstance(value, int | float) and dimension.low <= value <= dimension.high


def split_settings(settings: Point) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split settings into the trainer's keys, and the data's without their prefix."""
    params = {key: value for key, value in settings.items() if not key.startswith(DATA_PREFIX)}
    data = {key.removeprefix(DATA_PREFIX): settings[key] for key in settings if key not in params}
    return params, data


def join_settings(params: TrainerSettings, data: DataSettings) -> dict[str, Any]:
    """The inverse of `split_settings`, with values as JSON holds them."""
    prefixed = {DATA_PREFIX + key: value for key, value in data.model_dump(mode="json").items()}
    return params.model_dump(mode="json") | prefixed
