"""What an audit is told of its table: the keys of `data` that still matter without training."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import model_validator

from fairtune.core.errors import InputError, SettingError, quoted
from fairtune.core.settings import FieldError
from fairtune.core.spelling import spelled
from fairtune.data.table.names import column_key
from fairtune.data.table.settings import TableSettings
from fairtune.data.values import Text
from fairtune.spec.layers import SET
from fairtune.spec.model import DATA_PREFIX
from fairtune.spec.places import Given, Place, validate_each

_FOR_TRAINING = {"name", "path", "seed", "split", "bag", "bag_label", "bag_size", "bags"}
KEYS = [
    key for key in TableSettings.annotations() if key not in _FOR_TRAINING and "_path" not in key
]
"""Those that `--set` takes."""
_OPTIONS = ("sensitive", "label", "prediction", "score", "positive", "favourable", "cluster")
AS_IN_AN_AUDIT: dict[str, Any] = {
    "has_file": False,
    "options": {f"data.{key}": f"--{key}" for key in _OPTIONS},
}
"""The `spelling` of keys here: by an option of their own, or else with `--set`."""


class AuditSettings(TableSettings):
    """A table's settings, where the label is optional and a column may hold a model's output."""

    path: str
    """What messages call the table, which may be no file."""
    bags: Literal["similar", "random", "none"] = "none"
    score: Text | None = None
    prediction: Text | None = None

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        role_of: dict[str, str] = {}
        for role, name in self.roles():
            if (other := role_of.setdefault(column_key(name), role)) != role:
                raise FieldError(role, f"{quoted(name)} is {spelled(f'data.{other}')} already")
        self.groups_by_column()
        return self

    def roles(self) -> list[tuple[str, str]]:
        output = {"score": self.score, "prediction": self.prediction}
        return [*super().roles(), *((role, name) for role, name in output.items() if name)]


def stated_keys(options: Mapping[str, Any], assignments: Mapping[str, Any]) -> dict[str, Given]:
    """The keys that the user gave, by options of their own or by `--set`. None unsets a key."""
    stated: dict[str, Any] = {}
    places = {}
    for dotted, value in assignments.items():
        name, *inner = str(dotted).lower().removeprefix(DATA_PREFIX).split(".", 1)
        key = (SET / dotted).match("key", name, KEYS)
        if inner:
            earlier = stated.get(key)
            value = (earlier if isinstance(earlier, dict) else {}) | {inner[0]: value}
        stated[key], places[key] = value, SET / "data" / key
    for key, value in options.items():
        if value is None or (isinstance(value, list | tuple) and not value):
            continue
        if key in stated:
            raise SettingError(f"--{key}", f"data.{key} in {SET} says the same thing; keep one")
        stated[key], places[key] = value, Place(f"--{key}")
    return {key: Given(value, places[key]) for key, value in stated.items()}


def audit_settings(source: str, given: Mapping[str, Given]) -> AuditSettings:
    """Raises `InputError` for a key that is missing or can't be used."""
    if "sensitive" not in given:
        raise InputError(f"name the protected column with {spelled('--sensitive')}")
    home = Place(source)
    fixed = {"name": Given("table", home), "path": Given(source, home)}
    used = {key: each for key, each in given.items() if each.value is not None}
    return validate_each(AuditSettings, used | fixed, home)
