"""Asynchronous successive halving by Pareto rank.

After Schmucker et al., "Multi-objective Asynchronous Successive Halving" (arXiv 2106.12639).
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from fairtune.search.ranks import Costs, pareto_ranks

_REDUCTION = 3
_SHARES_OF_TRAINING = (1 / _REDUCTION**2, 1 / _REDUCTION)


class Showing(NamedTuple):
    """How one run stood at one rung."""

    ladder: Hashable
    """Equal for the runs that can be compared: one study's, on the same val data."""
    rung: int
    run_id: str
    costs: Costs


def rung_epochs(judged: range) -> dict[int, int]:
    """The rung that follows each such epoch. Counted from the warm-up's end, none falls in it."""
    epochs = {
        judged[math.ceil(share * len(judged)) - 1]: rung
        for rung, share in enumerate(_SHARES_OF_TRAINING)
        if judged
    }
    return {epoch: rung for epoch, rung in epochs.items() if epoch != judged[-1]}


class Rungs:
    def __init__(self, earlier: Iterable[Showing] = ()) -> None:
        self._seen: dict[Hashable, dict[str, Costs]] = defaultdict(dict)
        for each in earlier:
            self._note(each)

    def losers(self, showings: Sequence[Showing]) -> list[str]:
        """The runs that a third of their rung outranks. Those of equal rank share a fate."""
        for each in showings:
            self._note(each)
        rungs = {(each.ladder, each.rung) for each in showings}
        beaten = {rung: _beaten(self._seen[rung]) for rung in rungs}
        return [each.run_id for each in showings if each.run_id in beaten[each.ladder, each.rung]]

    def _note(self, showing: Showing) -> None:
        self._seen[showing.ladder, showing.rung][showing.run_id] = showing.costs


def _beaten(rung: Mapping[str, Costs]) -> set[str]:
    if len(rung) < _REDUCTION:
        return set()
    ranks = pareto_ranks(list(rung.values()))
    boundary = sorted(ranks)[math.ceil(len(rung) / _REDUCTION) - 1]
    return {run_id for run_id, rank in zip(rung, ranks, strict=True) if rank > boundary}
