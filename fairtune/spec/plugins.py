"""The user's code that a sweep file names: in the trainer's settings, and under `metrics`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fairtune.core.plugins.code import Code, names_code, read_code
from fairtune.spec.layers import Layer
from fairtune.spec.places import Given, Place
from fairtune.spec.space import written_space


def setting_plugins(layers: Iterable[Layer], keys: Sequence[str]) -> list[Code]:
    """Read the code that any layer gives as a value of these settings."""
    codes: dict[str, Code] = {}
    for layer in layers if keys else ():
        for given in _values(layer, keys):
            if isinstance(given.value, str) and names_code(given.value):
                code = _read(given.value, given.place, layer.folder, "CLASS", "MyMethod")
                if codes.setdefault(code.name, code).digest != code.digest:
                    raise given.place.error(f"another file is named as {code.name} too; rename one")
    return list(codes.values())


def by_short_name(value: Any, folder: Path) -> Any:
    """A value, or a list of them, with each reference to code as results spell it: no folders."""
    if isinstance(value, list):
        return [by_short_name(each, folder) for each in value]
    return read_code(value, folder).name if isinstance(value, str) and names_code(value) else value


def metric_plugins(layer: Layer | None) -> list[Code]:
    """Read the code that a layer lists under `metrics`."""
    return [
        _read(each, layer.place / "metrics", layer.folder, "NAME", "MY_METRIC")
        for each in (layer.form.metrics if layer else ())
        if layer
    ]


def _values(layer: Layer, keys: Sequence[str]) -> Iterator[Given]:
    for written in (Given(layer.form.params, layer.place / "params"), written_space(layer)):
        for key, value in written.value.items():
            if str(key).strip().lower().replace("-", "_") in keys:
                yield from (Given(each, written.place / key) for each in _flat(value))


def _flat(value: object) -> list[object]:
    return [each for part in value for each in _flat(part)] if isinstance(value, list) else [value]


def _read(reference: str, place: Place, folder: Path, kind: str, example: str) -> Code:
    with place.blamed():
        return read_code(reference, folder, kind, example)
