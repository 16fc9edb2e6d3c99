"""Early stopping's part in a worker: measuring a pack's runs when they reach a rung."""

import time
from collections.abc import Mapping
from functools import cached_property

from fairtune.core.scores import Scores
from fairtune.data.dataset import Dataset
from fairtune.metrics import BUILT_IN, measure
from fairtune.tuning.scheduling.halving import Judge, RungResult, rung_epochs, rungs_text
from fairtune.tuning.scheduling.packs import Pack
from fairtune.tuning.search.ranks import costs_of


class RungReporter:
    """Reports one pack's rung results to the sweep's judge, and keeps them to be stored."""

    def __init__(self, pack: Pack, data: Dataset, judge: Judge) -> None:
        self._pack = pack
        self._data = data
        self._judge = judge
        self._rungs = [
            rung_epochs(run.params.judged_epochs()) if run.id in pack.judged else {}
            for run in pack.runs
        ]
        self._reported: list[RungResult] = []
        self.seconds_waited = 0.0
        """For the judge's answers. That time is no run's own."""

    def to_stop(self, epoch: int, val: Mapping[int, Scores]) -> list[int]:
        """A job's `to_stop`: the members that end after this epoch."""
        due = {
            member: self._result(member, self._rungs[member][epoch], scores)
            for member, scores in val.items()
            if epoch in self._rungs[member]
        }
        if not due:
            return []
        self._reported += due.values()
        asked = time.monotonic()
        stopped = self._judge(list(due.values()))
        self.seconds_waited += time.monotonic() - asked
        return [member for member, result in due.items() if result.run_id in stopped]

    def rungs_of(self, run_id: str) -> str | None:
        """A run's rung results as they are stored, if it has any."""
        own = [result for result in self._reported if result.run_id == run_id]
        return rungs_text(own) if own else None

    def _result(self, member: int, rung: int, val: Scores) -> RungResult:
        study = self._pack.study
        objectives, limits = study.searched
        metrics = measure(val, self._data.train_counts(), study.metric_code, study.needed_metrics)
        # Under a rule, scores that all lie on one side of the threshold may still be good.
        costs = costs_of(metrics, objectives, val.counts.is_constant and not study.adjust)
        if costs is not None:
            # So that no run which breaks a limit outranks one that meets it.
            costs = [*costs, *(max(0.0, limit.violation(metrics)) for limit in limits)]
        return RungResult(self._bracket, rung, self._pack.runs[member].id, costs)

    @cached_property
    def _bracket(self) -> str:
        study, data = self._pack.study, self._data
        needs_bags = BUILT_IN.with_files(study.metric_code).need_bags(study.objectives)
        bags = data.scored_bags_hash() if needs_bags else ""
        return f"{study.name}/{data.scored_instances_hash()}{bags}"
