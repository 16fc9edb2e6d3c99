"""Giving each `best_seeds` companion its points, once the study that it follows has ended."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count, islice

from fairtune.selection.best_trials import BestTrials
from fairtune.selection.trials import Trial, trials_of
from fairtune.spec.best_seeds import count_of_best
from fairtune.spec.model import Point, StudySpec, SweepSpec
from fairtune.store.rows import Row
from fairtune.tuning.scheduling.update import Update
from fairtune.tuning.search.study import StudySearch, point_of


class Companions:
    """The companions that still wait for their study, by that study's name."""

    def __init__(self, searches: Mapping[str, StudySearch], kept: Sequence[Row]) -> None:
        self._searches = searches
        self._waiting = {each.study.best_of: each for each in searches.values()}
        followed = {name: each.study for name, each in searches.items() if name in self._waiting}
        self._best = {name: BestTrials(study) for name, study in followed.items()}
        self._weigh(trials_of(kept, followed))

    def advance(self, finished: Iterable[Trial], update: Update) -> None:
        """Take finished trials, and start the companions of the studies that are now done."""
        self._weigh(finished)
        for name in [name for name in self._best if not self._searches[name].runs_left]:
            best, companion = self._best.pop(name), self._waiting.pop(name)
            planned = companion.runs_left
            companion.give(_points(best))
            update.runs_dropped += planned - companion.runs_left
            if lack := _lack(self._searches[name].study, best):
                update.notices.append(lack)

    def _weigh(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            if best := self._best.get(trial.study.name):
                best.add(trial)


def with_companions_sized(
    sweep: SweepSpec, stored: Sequence[Row], kept: Sequence[Row]
) -> SweepSpec:
    """The sweep, with as many trials in each companion as it has stored and still needs.

    Until its study has ended, that is the most it may need: a new trial for each best one.
    """
    studies = dict(sweep.studies)
    for name, companion in sweep.studies.items():
        if companion.best_of is None:
            continue
        study = studies[companion.best_of]
        held = {row["trial"]: point_of(study, row) for row in stored if row["study"] == name}
        trials, needed = trials_of(kept, {study.name: study}), count_of_best(study)
        whole = {trial.number for trial in trials if len(trial.rows) == len(study.seeds)}
        begun = {row["trial"] for row in stored if row["study"] == study.name}
        if whole >= begun.union(range(study.trials)):
            needed = sum(point not in held.values() for point in _points(BestTrials(study, trials)))
        # A kill may have left gaps among the numbers, which new trials fill first.
        free = (number for number in count() if number not in held)
        studies[name] = companion.model_copy(update={"trials": next(islice(free, needed, None))})
    return sweep.model_copy(update={"studies": studies})


def _points(best: BestTrials) -> list[Point]:
    return [point_of(trial.study, trial.rows[0]) for trial in best.trials]


def _lack(study: StudySpec, best: BestTrials) -> str | None:
    wanted = count_of_best(study)
    if not (missing := wanted - len(best.trials)):
        return None
    where = f" for {missing} of its {wanted} variants of the data" if wanted > 1 else ""
    lead = next(iter(study.searched.objectives))
    return (
        f"study {study.name} has no complete trial with a val {lead}{where}, "
        "so best_seeds has none to run again"
    )
