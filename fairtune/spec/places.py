"""Where a value was written, so that every message can name the file and the key."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from fairtune.core.errors import InputError, SettingError, match_name, quoted
from fairtune.core.settings import FieldError
from fairtune.core.spelling import spelled

M = TypeVar("M", bound=BaseModel)

_EXPECTED = {
    "dict_type": "expected keys with values",
    "model_type": "expected keys with values",
    "list_type": "expected a list such as [a, b]",
    "too_short": "expected at least one value",
    "float_parsing": "expected a number, written like 0.5 or 1e-3",
}


@dataclass(frozen=True)
class Place:
    """A key in a file, or an option such as `--set` with the key that it gave."""

    source: str
    keys: tuple[str, ...] = ()

    def __truediv__(self, key: object) -> "Place":
        return Place(self.source, (*self.keys, str(key)[:100]))

    def __str__(self) -> str:
        key = ".".join(self.keys)
        if self._is_option:
            return f"{spelled(self.source)}: {key}" if key else spelled(self.source)
        return f"{self.source}: {spelled(key)}" if key else self.source

    @property
    def setting(self) -> str | None:
        """The dotted key, or else the option. A whole file is no setting."""
        return ".".join(self.keys) or (self.source if self._is_option else None)

    @property
    def _is_option(self) -> bool:
        return self.source.startswith("--")

    def error(self, message: str) -> InputError:
        """The error for a fault at this place."""
        return _PlacedError(self, message) if self.setting else InputError(f"{self}: {message}")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn a `ValueError` into bad input at this place."""
        try:
            yield
        except ValueError as error:
            raise self.error(str(error)) from None

    def match(self, kind: str, name: object, valid: Iterable[str]) -> str:
        with self.blamed():
            return match_name(kind, name, valid)


class _PlacedError(SettingError):
    """The error for one setting, whose message also says where that was written."""

    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(place.setting or "", problem)
        self.args, self._name = (place, problem), str(place)


@dataclass(frozen=True)
class Given:
    """A value, and where it was written."""

    value: Any
    place: Place


def validate(model: type[M], value: object, place: Place) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        keys, message = first_fault(error)
        for key in keys:
            place /= key
        raise place.error(message) from None


def validate_each(model: type[M], given: Mapping[str, Given], home: Place) -> M:
    """As `validate`, for keys that were written in different places. `home` lacks the others."""
    try:
        return model.model_validate({key: each.value for key, each in given.items()})
    except ValidationError as error:
        keys, message = first_fault(error)
        key = str(keys[0])
        raise (given[key].place if key in given else home / key).error(message) from None


def first_fault(error: ValidationError) -> tuple[list[object], str]:
    fault = error.errors(include_url=False)[0]
    keys: list[object] = list(fault["loc"])
    raised = fault.get("ctx", {}).get("error")
    if isinstance(raised, FieldError):
        keys.append(raised.key)
    if isinstance(raised, ValueError):
        return keys, str(raised)
    if fault["type"] == "missing":
        return keys, "this key is required"
    expected = _EXPECTED.get(fault["type"], fault["msg"].replace("Input should be", "must be"))
    got = "nothing" if fault["input"] is None else quoted(fault["input"])
    return keys, f"{expected}, got {got}"
