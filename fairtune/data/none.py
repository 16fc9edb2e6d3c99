"""The data settings of a sweep that names no data."""

from pathlib import Path
from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer

from fairtune.core.counts import Vocabulary
from fairtune.data.dataset import Dataset
from fairtune.data.settings import DataSettings


class NoData(DataSettings):
    """No data at all, for a trainer that loads its own."""

    name: str = "the trainer's own data"

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {}

    def files(self) -> list[Path]:
        return []

    def contents_hash(self) -> str:
        return ""

    def load(self) -> Dataset:
        return Dataset({}, Vocabulary((), {}))
