"""Settings as text, where one Parquet column of one type can't hold them, as for `[auto, 0.1]`."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from fairtune.core.errors import InputError
from fairtune.spec.model import DATA_PREFIX, Choice, StudySpec

_LARGEST_EXACT = 2**53


def to_text(value: object) -> str | None:
    """Write a value as JSON, but a word goes without quotes. Nothing stays nothing."""
    if value is None or (isinstance(value, str) and from_text(value) == value):
        return value
    return json.dumps(value, ensure_ascii=False)


def from_text(text: str | None) -> Any:
    """Read back what `to_text` wrote."""
    try:
        return None if text is None else json.loads(text)
    except ValueError:
        return text


def with_storable_settings(studies: Mapping[str, StudySpec], source: str) -> dict[str, StudySpec]:
    """Turn into text those settings of a user's code that hold lists, or several types."""
    mixed = _mixed(studies.values())
    stored = {
        name: study if study.is_built_in else _as_text(study, mixed)
        for name, study in studies.items()
    }
    check_storable(stored.values(), source, "rename it in one of them")
    return stored


def check_storable(studies: Iterable[StudySpec], source: str, advice: str) -> None:
    if mixed := _mixed(studies):
        raise InputError(
            f"{source}: {min(mixed)} would hold numbers in one study's results and other values "
            f"in another's; {advice}"
        )


def _mixed(studies: Iterable[StudySpec]) -> set[str]:
    kinds: dict[str, set[type]] = defaultdict(set)
    has_plugins = False
    for study in studies:
        has_plugins |= not study.is_built_in
        for key, value in study.settings.items():
            kinds[key].add(_kind(value))
        for key, each in study.space.items():
            kinds[key] |= _kinds(each) if isinstance(each, Choice) else {float}
    return {
        key
        for key, found in kinds.items()
        if has_plugins
        and not key.startswith(DATA_PREFIX)
        and (object in found or len(found - {type(None)}) > 1)
    }


def _kinds(choice: Choice) -> set[type]:
    numbers = [each for each in choice.values if _kind(each) is float]
    # A column of numbers can't tell 1 from 1.0.
    return set(map(_kind, choice.values)) if len(set(numbers)) == len(numbers) else {object}


def _kind(value: Any) -> type:
    if isinstance(value, list | dict) or (type(value) is int and abs(value) > _LARGEST_EXACT):
        return object
    return float if type(value) is int else type(value)


def _as_text(study: StudySpec, mixed: set[str]) -> StudySpec:
    settings = {key: to_text(value) for key, value in study.settings.items() if key in mixed}
    space = {
        key: Choice(values=tuple(map(to_text, each.values)))
        for key, each in study.space.items()
        if key in mixed and isinstance(each, Choice)
    }
    return study.model_copy(
        update={
            "settings": study.settings | settings,
            "space": study.space | space,
            "as_text": (*settings, *space),
        }
    )
