"""What one decision of the coordinator adds to a sweep's results."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from fairtune.findings import Finding
from fairtune.selection.candidates import Trial
from fairtune.store.in_training import Begun, GrowingCurve, RunningPack
from fairtune.store.records import RunRecord
from fairtune.store.runs import FAILED, StoredRun


@dataclass(repr=False)
class Update:
    """A batch of changes for the recorder to store and then to show."""

    runs: list[StoredRun] = field(default_factory=list)
    records: dict[str, RunRecord] = field(default_factory=dict)
    """By id, the runs that were just trained. Those that are copied from equal runs have none."""
    trials: list[Trial] = field(default_factory=list)
    """The trials whose last seed is among the runs."""
    findings: list[Finding] = field(default_factory=list)
    spent_checkpoints: list[str] = field(default_factory=list)
    """The checkpoints to delete once the runs are stored."""
    begun: Begun | None = None
    """The trials in training, if they have changed."""
    runs_dropped: int = 0
    """How many runs were planned for `best_seeds`, and turn out not to be needed."""
    running: list[RunningPack] | None = None
    """The long packs in training, if it is time to show them."""
    growing: list[GrowingCurve] = field(default_factory=list)

    @classmethod
    def merged(cls, updates: Iterable["Update"]) -> "Update":
        """One update that does what these do in turn."""
        whole = cls()
        for update in updates:
            whole.runs += update.runs
            for run_id, record in update.records.items():
                # A stopped run keeps its curve if it is trained again for another study, and fails.
                if record.result.status != FAILED or run_id not in whole.records:
                    whole.records[run_id] = record
            whole.trials += update.trials
            whole.runs_dropped += update.runs_dropped
            whole.findings += update.findings
            whole.spent_checkpoints += update.spent_checkpoints
            whole.begun = whole.begun if update.begun is None else update.begun
            whole.running = whole.running if update.running is None else update.running
            whole.growing += update.growing
        return whole

    def __bool__(self) -> bool:
        changes = self.runs, self.findings, self.spent_checkpoints, self.runs_dropped
        return any(changes) or self.begun is not None or self.running is not None

    @property
    def nbytes(self) -> int:
        """The size of its weights, scores and labels."""
        kept = [record.artifacts for record in self.records.values() if record.artifacts]
        files = {id(file): file for each in kept for file in (each.model, each.scores, each.truth)}
        return sum(
            np.asarray(array).nbytes
            for file in files.values()
            if file
            for array in file.arrays.values()
        )
