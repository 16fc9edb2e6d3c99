"""Which of a study's settings have an effect at some point of its space."""

import math
import random
from collections.abc import Iterator
from contextlib import suppress
from itertools import product

from pydantic import ValidationError

from fairtune.spec.model import DATA_PATHS, DATA_PREFIX, DATA_ROOT, Choice, Point, StudySpec
from fairtune.spec.runs import RunSpec

_MOST_POINTS = 1000


def unused_settings(study: StudySpec) -> set[str]:
    """The fixed and swept keys that have no effect at any point. A large space is sampled."""
    # Where files lie is in no run's id, but it chooses them.
    unused = {*study.settings, *study.space} - {*DATA_PATHS, DATA_ROOT}
    for point in _telling_points(study):
        # Values that don't go together make a run that fails, and says so.
        with suppress(ValidationError):
            run = RunSpec.of(study, point, study.seeds[0])
            unused &= run.params.unused() | {DATA_PREFIX + key for key in run.data.unused()}
        if not unused:
            break
    return unused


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
