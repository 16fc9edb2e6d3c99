"""Early stopping's part in a worker: showing a pack's runs at their rungs."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from fairtune.data.dataset import Dataset
from fairtune.metrics import measure
from fairtune.scheduling.halving import Showing, rung_epochs
from fairtune.scheduling.packs import Pack
from fairtune.scores import Scores
from fairtune.search.ranks import costs_of

Losers = Callable[[Sequence[Showing]], list[str]]


class Judge:
    def __init__(self, pack: Pack, data: Dataset, losers: Losers) -> None:
        self._pack = pack
        self._data = data
        self._losers = losers
        self._rungs = [
            rung_epochs(run.params.judged_epochs()) if run.id in pack.judged else {}
            for run in pack.runs
        ]
        self.showings: list[Showing] = []

    def to_stop(self, epoch: int, val: Mapping[int, Scores]) -> list[int]:
        due = {
            member: self._showing(member, self._rungs[member][epoch], scores)
            for member, scores in val.items()
            if epoch in self._rungs[member]
        }
        if not due:
            return []
        self.showings += due.values()
        losers = self._losers(list(due.values()))
        return [member for member, showing in due.items() if showing.run_id in losers]

    def _showing(self, member: int, rung: int, val: Scores) -> Showing:
        study = self._pack.study
        metrics = measure(val, self._data.train_make_up(), study.metric_code)
        costs = costs_of(metrics, study.objectives, val.counts.is_constant)
        if costs is not None:
            # So that no run which breaks a limit outranks one that meets it.
            costs = [*costs, *(max(0.0, limit.violation(metrics)) for limit in study.limits)]
        return Showing(self._ladder, rung, self._pack.runs[member].id, costs)

    @cached_property
    def _ladder(self) -> str:
        study, data = self._pack.study, self._data
        bags = data.scored_bags_hash() if "bag_accuracy" in study.objectives else ""
        return f"{study.name}/{data.scored_instances_hash()}{bags}"
