"""The settings of a user's trainer: whatever its sweep file gives."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, PrivateAttr, model_serializer, model_validator

from fairtune.counts import Vocabulary
from fairtune.data.dataset import Dataset
from fairtune.data.settings import DataSettings
from fairtune.trainers.own.code import OwnCode
from fairtune.trainers.own.importing import function_of
from fairtune.trainers.protocol import TrainerSettings


class OwnSettings(TrainerSettings):
    model_config = ConfigDict(extra="allow")

    version = 1
    module = "fairtune.trainers.own.trainer"

    _code: OwnCode = PrivateAttr()
    _as_text: Collection[str] = PrivateAttr(())

    @classmethod
    def of(cls, code: OwnCode, stored: Mapping[str, Any], as_text: Collection[str]) -> Self:
        """`stored` has values as results hold them: those under `as_text` are from `to_text`."""
        settings = cls.model_validate(stored)
        settings._code, settings._as_text = code, as_text
        return settings

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, given: object) -> object:
        """Only the trainer knows its keys, and to it `C` is not `c`."""
        return given

    @property
    def code(self) -> OwnCode:
        return self._code

    def values(self) -> dict[str, Any]:
        return {
            key: from_text(value) if key in self._as_text else value
            for key, value in self.model_dump().items()
        }

    def identity(self) -> dict[str, Any]:
        return {"source": self.code.digest, "params": self.values()}

    def check_on(self, data: Dataset) -> None:
        with function_of(self.code):
            pass

    def sees_instance_labels(self) -> bool:
        """It may well, but it doesn't have to."""
        return False


class NoData(DataSettings):
    """For a trainer that loads its own."""

    name: str = "the trainer's own data"

    @model_serializer
    def _has_no_settings(self) -> dict[str, Any]:
        return {}

    def lacks_for(self, metric: str) -> str | None:
        return None

    def files(self) -> list[Path]:
        return []

    def contents_hash(self) -> str:
        return ""

    def load(self) -> Dataset:
        return Dataset({}, Vocabulary((), {}))


def to_text(value: object) -> str | None:
    """JSON, but a word goes without quotes. Nothing stays nothing."""
    if value is None or (isinstance(value, str) and from_text(value) == value):
        return value
    return json.dumps(value, ensure_ascii=False)


def from_text(text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except ValueError:
        return text
