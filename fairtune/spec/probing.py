"""What a study's runs may be like, judged by a few points of its space."""

import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, product
from typing import Any

from fairtune.spec.model import Choice, Dimension, Point, StudySpec
from fairtune.spec.runs import RunSpec
from fairtune.trainers.protocol import TrainerSettings

_MOST_COMBINATIONS = 128
_MOST_POINTS = 1000


def most_in_pack(study: StudySpec) -> int | None:
    """The most that any of the study's runs allows in its pack, or None if some set no limit."""
    if study.record.settings.most_in_pack is TrainerSettings.most_in_pack:
        return None
    values = {key: _some_values(each) for key, each in study.space.items()}
    combined = (dict(zip(values, each, strict=True)) for each in product(*values.values()))
    points = chain(_one_key_at_a_time(values), islice(combined, _MOST_COMBINATIONS))
    limits = [run.params.most_in_pack() for run in _runs_at(study, points, study.seeds[0])]
    return max(filter(None, limits)) if limits and all(limits) else None


def may_share_starts(study: StudySpec) -> bool:
    """Whether the study's trainer ever names a shared start."""
    return study.record.settings.shared_start is not TrainerSettings.shared_start


def may_draw_same_start(study: StudySpec, run: RunSpec) -> bool:
    """Whether a search of the study may come upon another run with this one's start."""
    own = run.settings
    values = {key: _values_near(each, own.get(key)) for key, each in study.space.items()}
    others = _runs_at(study, _one_key_at_a_time(values), run.seed)
    return any(other.start_id == run.start_id and other.id != run.id for other in others)


def telling_runs(study: StudySpec) -> Iterator[RunSpec]:
    """Runs at combinations of the space's values, leaving out those that the settings refuse."""
    return _runs_at(study, _telling_points(study), study.seeds[0])


def _telling_points(study: StudySpec) -> Iterator[Point]:
    """Combinations of listed values and of ranges' ends: all, or so many that each value recurs."""
    typical = {key: each.typical() for key, each in study.space.items()}
    values = {
        key: each.values if isinstance(each, Choice) else (each.low, each.high)
        for key, each in study.space.items()
    }
    yield typical
    if math.prod(map(len, values.values())) <= _MOST_POINTS:
        yield from (dict(zip(values, each, strict=True)) for each in product(*values.values()))
        return
    rng = random.Random(0)
    for _ in range(_MOST_POINTS):
        yield {key: rng.choice(own) for key, own in values.items()}


def _some_values(dimension: Dimension) -> Sequence[Any]:
    if isinstance(dimension, Choice):
        return dimension.values
    is_stepped = dimension.is_integer or dimension.step
    return dimension.low, dimension.value_at(dimension.size() - 1) if is_stepped else dimension.high


def _values_near(dimension: Dimension, own: Any) -> Sequence[Any]:
    """Some of its values, with `own` first if that can be drawn. No real number is drawn twice."""
    others = [value for value in _some_values(dimension) if value != own]
    if isinstance(dimension, Choice):
        can_be_drawn = own in dimension.values
    else:
        is_within = isinstance(own, int | float) and dimension.low <= own <= dimension.high
        can_be_drawn = is_within and bool(dimension.is_integer or dimension.step)
    return [own, *others] if can_be_drawn or not others else others


def _one_key_at_a_time(values: Mapping[str, Sequence[Any]]) -> Iterator[Point]:
    """The point of each key's first value, and those that differ from it in one key."""
    yield (first := {key: each[0] for key, each in values.items()})
    for key, each in values.items():
        yield from (first | {key: value} for value in each[1:])


def _runs_at(study: StudySpec, points: Iterable[Point], seed: int) -> Iterator[RunSpec]:
    for point in points:
        # The settings may refuse a combination that the search never makes.
        with suppress(ValueError):
            yield RunSpec.of(study, point, seed)
