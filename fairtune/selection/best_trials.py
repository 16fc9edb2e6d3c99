"""The trials that `best_seeds` runs again. Only val decides."""

import math
from collections.abc import Iterable

from fairtune.selection.fronts import is_constant, meets
from fairtune.selection.trials import Trial
from fairtune.spec.best_seeds import keys_judged_apart
from fairtune.spec.model import StudySpec


class BestTrials:
    """A study's best trial so far, or in a grid over data, the best for each variant of that."""

    def __init__(self, study: StudySpec, trials: Iterable[Trial] = ()) -> None:
        self._study = study
        self._keys = keys_judged_apart(study)
        self._objectives, self._limits = study.searched
        self._best: dict[tuple[object, ...], Trial] = {}
        for trial in trials:
            self.add(trial)

    @property
    def trials(self) -> list[Trial]:
        """The best trials, in the order of their numbers."""
        return sorted(self._best.values(), key=lambda trial: trial.number)

    def add(self, trial: Trial) -> None:
        """Weigh a trial, if it is complete and has a figure for the first objective."""
        if trial.is_complete and trial.val.get(next(iter(self._objectives))) is not None:
            variant = tuple(trial.swept_settings[key] for key in self._keys)
            self._best[variant] = min(trial, self._best.get(variant, trial), key=self._rank)

    def _rank(self, trial: Trial) -> tuple[float, ...]:
        """Lower is better. Ties go by number, so that the order of finishing doesn't matter."""
        figures = [(trial.val.get(name), way) for name, way in self._objectives.items()]
        return (
            not trial.rows[0]["deployable"],
            # Under a rule, scores that all lie on one side of the threshold may still be good.
            is_constant(trial) and not self._study.adjust,
            not meets(trial, self._limits),
            *(math.inf if x is None else -x if way == "max" else x for x, way in figures),
            trial.number,
        )
