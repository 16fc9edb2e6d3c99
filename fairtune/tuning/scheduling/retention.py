"""`keep_models: front`: deleting weights as soon as they are beaten, so the disk never fills."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from fairtune.selection.candidates import Candidate, Solution, Trial, by_study, trials_of
from fairtune.selection.fronts import own_front
from fairtune.spec.model import StudySpec
from fairtune.store.artifacts import gave_model
from fairtune.store.folder import SweepFolder
from fairtune.store.runs import StoredRun
from fairtune.store.writer import SweepWriter


class Retention:
    """Deletes the weights and scores of runs that are on no front.

    It keeps the trials on a study's front, and the runs on its front of single runs, among which
    a certificate chooses. A run that another study holds stays too.
    """

    def __init__(self, writer: SweepWriter, stored: Sequence[StoredRun]) -> None:
        self._writer = writer
        self._holders: dict[str, set[tuple[str, int]]] = defaultdict(set)
        self._fronts: dict[str, tuple[list[Trial], list[Candidate]]] = defaultdict(lambda: ([], []))
        self.advance(stored, trials_of(stored, writer.folder.manifest().studies))

    def advance(self, runs: Iterable[StoredRun], finished: Iterable[Trial]) -> None:
        """Take newly stored runs and the trials that they finish, and delete what those beat."""
        for run in runs:
            self._holders[run.run_id].add((run.study, run.trial))
        by_study = defaultdict(list)
        for trial in finished:
            if trial.study.keep_models == "front" and trial.is_complete:
                by_study[trial.study.name].append(trial)
        for name, new in by_study.items():
            trials, singles = self._fronts[name]
            trials = [*trials, *new]
            singles = [*singles, *(each for trial in new for each in trial.candidates)]
            objectives = new[0].study.searched.objectives
            fronts = own_front(trials, objectives), own_front(singles, objectives)
            self._fronts[name] = fronts
            for run_id, number in _runs_in(trials, singles) - _runs_in(*fronts):
                self._holders[run_id].discard((name, number))
                if not self._holders[run_id]:
                    self._writer.delete_artifacts(run_id)


def front_runs_without_weights(
    folder: SweepFolder, stored: Iterable[StoredRun], studies: Mapping[str, StudySpec]
) -> set[str]:
    """The ids of runs whose weights went while their trial was beaten, and which is no longer.

    Further seeds change a trial's mean, and can bring it onto the front.
    """
    pruned = {
        name: study
        for name, study in studies.items()
        if study.keep_models == "front" and len(study.seeds) > 1
    }
    runs = [run for run in stored if run.study in pruned]
    return {
        run.run_id
        for name, trials in by_study(trials_of(runs, pruned)).items()
        for trial in own_front(trials, pruned[name].searched.objectives)
        for run in trial.runs
        if gave_model(pruned[name], run) and not folder.model_path(run.run_id).exists()
    }


def _runs_in(*fronts: Iterable[Solution]) -> set[tuple[str, int]]:
    return {(run.run_id, run.trial) for each in fronts for trial in each for run in trial.runs}
