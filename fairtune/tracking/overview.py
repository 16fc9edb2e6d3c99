"""Which runs a sweep opens on. MLflow loads 100 runs, and its charts show no others."""

import zlib
from collections.abc import Iterable, Sequence

from fairtune.spec.model import StudySpec
from fairtune.store.rows import RowKey

# The rest of the 100 is for certified runs and the choice.
_MOST_RUNS = 90
_MOST_VARIANTS = 32

Seeds = Sequence[RowKey]
"""One trial's runs."""


def is_ablation(study: StudySpec) -> bool:
    """Whether it is a small grid, whose worse settings matter as much as its best."""
    return study.sampler == "grid" and study.trials <= _MOST_VARIANTS


def overview_of(studies: Iterable[Sequence[Seeds]]) -> set[RowKey]:
    """All these runs if they fit. Else one seed of each study's two ends, and of trials between."""
    studies = [trials for trials in studies if trials]
    every = {key for trials in studies for seeds in trials for key in seeds}
    if len(every) <= _MOST_RUNS:
        return every
    ends = {min(trials[end]) for trials in studies for end in (0, -1)}
    firsts = (min(seeds) for trials in studies for seeds in trials)
    # By a hash, so that a new trial on the front moves few tags.
    ranked = sorted(firsts, key=lambda key: (key not in ends, zlib.crc32(repr(key).encode())))
    return set(ranked[:_MOST_RUNS])
