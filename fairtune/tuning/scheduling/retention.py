"""`keep_models: front`: deleting weights as soon as they are beaten, so the disk never fills."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from fairtune.selection.fronts import own_front
from fairtune.selection.trials import Trial, by_study, trials_of
from fairtune.spec.model import StudySpec
from fairtune.store.artifacts import gave_model
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import Row
from fairtune.store.writer import SweepWriter


class Retention:
    """Deletes the weights and scores of runs that are on no front.

    It keeps the trials on a study's front, and the runs on its front of single runs, among which
    a certificate chooses. A run that another study holds stays too.
    """

    def __init__(self, writer: SweepWriter, stored: Sequence[Row]) -> None:
        self._writer = writer
        self._holders: dict[str, set[tuple[str, int]]] = defaultdict(set)
        self._fronts: dict[str, tuple[list[Trial], list[Trial]]] = defaultdict(lambda: ([], []))
        self.advance(stored, trials_of(stored, writer.folder.manifest().studies))

    def advance(self, rows: Iterable[Row], finished: Iterable[Trial]) -> None:
        """Take newly stored rows and the trials that they finish, and delete what those beat."""
        for row in rows:
            self._holders[row["run_id"]].add((row["study"], row["trial"]))
        by_study = defaultdict(list)
        for trial in finished:
            if trial.study.keep_models == "front" and trial.is_complete:
                by_study[trial.study.name].append(trial)
        for name, new in by_study.items():
            trials, runs = self._fronts[name]
            trials, runs = [*trials, *new], [*runs, *(run for each in new for run in each.runs())]
            objectives = new[0].study.searched.objectives
            fronts = self._fronts[name] = own_front(trials, objectives), own_front(runs, objectives)
            for run_id, number in _runs_in(trials, runs) - _runs_in(*fronts):
                self._holders[run_id].discard((name, number))
                if not self._holders[run_id]:
                    self._writer.delete_artifacts(run_id)


def front_runs_without_weights(
    folder: SweepFolder, stored: Iterable[Row], studies: Mapping[str, StudySpec]
) -> set[str]:
    """The ids of runs whose weights went while their trial was beaten, and which is no longer.

    Further seeds change a trial's mean, and can bring it onto the front.
    """
    pruned = {
        name: study
        for name, study in studies.items()
        if study.keep_models == "front" and len(study.seeds) > 1
    }
    rows = [row for row in stored if row["study"] in pruned]
    return {
        row["run_id"]
        for name, trials in by_study(trials_of(rows, pruned)).items()
        for trial in own_front(trials, pruned[name].searched.objectives)
        for row in trial.rows
        if gave_model(pruned[name], row) and not folder.model_path(row["run_id"]).exists()
    }


def _runs_in(*fronts: Iterable[Trial]) -> set[tuple[str, int]]:
    return {
        (row["run_id"], row["trial"]) for each in fronts for trial in each for row in trial.rows
    }
