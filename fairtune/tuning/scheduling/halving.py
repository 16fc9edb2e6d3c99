"""Early stopping: asynchronous successive halving by Pareto rank.

After Schmucker et al., "Multi-objective Asynchronous Successive Halving" (arXiv 2106.12639).
"""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from fairtune.store.runs import StoredRun
from fairtune.tuning.search.ranks import Costs, pareto_ranks

_REDUCTION = 3
_SHARES_OF_TRAINING = (1 / _REDUCTION**2, 1 / _REDUCTION)


class RungResult(NamedTuple):
    """One run's val objectives at one rung."""

    bracket: str
    """Equal for the runs that compete: one study's, on the same val data."""
    rung: int
    run_id: str
    costs: Costs


Judge = Callable[[Sequence[RungResult]], list[str]]
"""Takes a pack's results at a rung, and returns the ids of the runs to stop."""


def rung_epochs(judged: range) -> dict[int, int]:
    """Map each epoch that ends in a rung to that rung's number. `judged` excludes the warm-up."""
    epochs = {
        judged[math.ceil(share * len(judged)) - 1]: rung
        for rung, share in enumerate(_SHARES_OF_TRAINING)
        if judged
    }
    return {epoch: rung for epoch, rung in epochs.items() if epoch != judged[-1]}


class SuccessiveHalving:
    """All rung results of a sweep, and the verdict on new ones."""

    def __init__(self, earlier: Iterable[RungResult] = ()) -> None:
        self._rungs: dict[tuple[str, int], dict[str, Costs]] = defaultdict(dict)
        self._add(earlier)

    def runs_to_stop(self, results: Sequence[RungResult]) -> list[str]:
        """Add the results, and return the ids of those that a third of their rung outranks."""
        self._add(results)
        rungs = {(each.bracket, each.rung) for each in results}
        beaten = {rung: _outranked(self._rungs[rung]) for rung in rungs}
        return [each.run_id for each in results if each.run_id in beaten[each.bracket, each.rung]]

    def _add(self, results: Iterable[RungResult]) -> None:
        for each in results:
            self._rungs[each.bracket, each.rung][each.run_id] = each.costs


def rungs_text(results: Iterable[RungResult]) -> str:
    """One run's rung results, as the store keeps them."""
    return json.dumps([[each.bracket, each.rung, each.costs] for each in results])


def stored_rung_results(runs: Iterable[StoredRun]) -> list[RungResult]:
    """The rung results that these runs keep."""
    return [
        RungResult(bracket, rung, run.run_id, costs)
        for run in runs
        for bracket, rung, costs in json.loads(run.rungs or "[]")
    ]


def _outranked(rung: Mapping[str, Costs]) -> set[str]:
    """The runs outside the best third. Those of equal rank go on or stop together."""
    if len(rung) < _REDUCTION:
        return set()
    ranks = pareto_ranks(list(rung.values()))
    boundary = sorted(ranks)[math.ceil(len(rung) / _REDUCTION) - 1]
    return {run_id for run_id, rank in zip(rung, ranks, strict=True) if rank > boundary}
