"""Search spaces: reading their entries, and checking them against the settings they sweep."""

from collections.abc import Callable
from typing import Any

from fairtune.core.errors import quoted
from fairtune.spec.forms import RangeForm
from fairtune.spec.layers import Layer
from fairtune.spec.model import Choice, Dimension, Range
from fairtune.spec.places import Given, Place, validate
from fairtune.spec.yaml_files import locate, read_yaml


def written_space(layer: Layer) -> Given:
    """The layer's `space` as a mapping, fetched from the file that it may name."""
    space, place = layer.form.space, layer.place / "space"
    if isinstance(space, str):
        with place.blamed():
            path = locate("search_spaces", space, layer.folder)
        space, place = read_yaml(path), Place(str(path))
    if not isinstance(space, dict):
        raise place.error(f"expected settings with a list or a range each, got {quoted(space)}")
    return Given(space, place)


def read_dimension(given: Given, setting_type: object, on_grid: bool) -> Dimension:
    """The entry's shape alone, which is enough to count a grid."""
    if isinstance(given.value, dict):
        return _read_range(given, setting_type, on_grid)
    if not isinstance(given.value, list):
        raise given.place.error(
            "expected a list of choices or a range like {low: 0.1, high: 1.0}, "
            f"got {quoted(given.value)}; a fixed value belongs in params"
        )
    if not given.value:
        raise given.place.error("the list of choices is empty")
    return Choice(values=tuple(given.value))


def check_values(dimension: Dimension, given: Given, valid: Callable[[Given], Any]) -> Dimension:
    """`valid` returns a value as its setting holds it, or raises."""
    if isinstance(dimension, Range):
        valid(Given(dimension.low, given.place / "low"))
        valid(Given(dimension.high, given.place / "high"))
        return dimension
    values: dict[Any, Any] = {}
    for written in dimension.values:
        value = valid(Given(written, given.place))
        # By their spelling, since a user's trainer may take 1 and 1.0 to mean different things.
        if (key := repr(value)) in values:
            raise given.place.error(f"{quoted(written)} is listed twice")
        values[key] = value
    return Choice(values=tuple(values.values()))


def _read_range(given: Given, setting_type: object, on_grid: bool) -> Range:
    place = given.place
    if setting_type not in (int, float):
        raise place.error("this setting is not a number, so list its choices instead of a range")
    form = validate(RangeForm, given.value, place)
    if form.low >= form.high:
        raise place.error(
            f"the range is empty: low ({form.low:g}) must be below high ({form.high:g})"
        )
    if form.high - form.low > 2**53:
        raise place.error("the range is too wide to draw from")
    if form.log and form.low <= 0:
        raise (place / "low").error("must be above 0 in a log range")
    if form.log and (form.step or on_grid):
        raise place.error("a log range has no steps; list the values instead")
    if form.step and form.step > form.high - form.low:
        raise (place / "step").error("is wider than the range")
    if setting_type is float:
        if on_grid and not form.step:
            raise place.error("a grid needs a list of values, or a range with a step")
        return Range(low=form.low, high=form.high, log=form.log, step=form.step)
    for name in ("low", "high", "step"):
        if (getattr(form, name) or 0) % 1:
            raise (place / name).error("this setting takes whole numbers")
    step = int(form.step) if form.step else None
    return Range(low=int(form.low), high=int(form.high), log=form.log, step=step)
