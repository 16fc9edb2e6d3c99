"""`best_seeds`: the companion study that runs a study's best trial again."""

import math
from collections.abc import Sequence

from fairtune.spec.model import DATA_PREFIX, StudySpec


def companion_name(study: str) -> str:
    """The name of the study that runs this one's best trial again."""
    return f"{study}-best"


def companion_of(study: StudySpec, seeds: Sequence[int]) -> StudySpec:
    """The study that runs this one's best trials with these seeds, and is otherwise the same."""
    return study.model_copy(
        update={
            "name": companion_name(study.name),
            "best_of": study.name,
            "sampler": "best",
            "trials": count_of_best(study),
            "seeds": tuple(seeds),
            "early_stopping": False,
        }
    )


def keys_judged_apart(study: StudySpec) -> list[str]:
    """The swept keys whose every combination of values has its own best trial."""
    return [key for key in study.space if study.is_grid and key.startswith(DATA_PREFIX)]


def count_of_best(study: StudySpec) -> int:
    """How many best trials the study has, unless trials fail."""
    return math.prod(study.space[key].size() for key in keys_judged_apart(study))
