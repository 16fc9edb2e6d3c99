"""How a study's front grew as its trials finished."""

from collections.abc import Sequence
from typing import NamedTuple

from fairtune.metrics import Catalog
from fairtune.selection.fronts import Objectives, front_of, hypervolume
from fairtune.selection.trials import Trial

_GROWTH_A_STEP = 0.02


class Step(NamedTuple):
    """A front's hypervolume after so many trials."""

    trials: int
    seconds: float
    """Of training, summed over runs: the clock would count the pauses before a resume."""
    hypervolume: float | None


def hypervolume_history(
    trials: Sequence[Trial], objectives: Objectives, catalog: Catalog
) -> list[Step]:
    """The hypervolume of the trials' front, in the order in which they finished."""
    ordered = sorted(trials, key=lambda trial: max(row["finished"] for row in trial.rows))
    steps: list[Step] = []
    front: list[Trial] = []
    done, seconds = 0, 0.0
    while done < len(ordered):
        # Trial by trial at first, where the front moves most.
        new = ordered[done : done + 1 + int(done * _GROWTH_A_STEP)]
        front = front_of([*front, *new], objectives)
        done += len(new)
        seconds += sum(row["seconds"] or 0 for trial in new for row in trial.rows)
        steps.append(Step(done, seconds, hypervolume(front, objectives, catalog)))
    return steps
