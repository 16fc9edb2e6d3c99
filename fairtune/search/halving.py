"""Asynchronous successive halving by Pareto rank.

After Schmucker et al., "Multi-objective Asynchronous Successive Halving" (arXiv 2106.12639).
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import moocore
import numpy as np

from fairtune.metrics import Direction, Metrics

_REDUCTION = 3
_SHARES_OF_TRAINING = (1 / _REDUCTION**2, 1 / _REDUCTION)

Costs = Sequence[float] | None
"""The objectives, lower being better. None ranks last."""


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


def costs_of(val: Metrics, objectives: Mapping[str, Direction], is_constant: bool = False) -> Costs:
    """A constant predictor's gap of 0 is never dominated, so it is given no costs."""
    values = [(val.get(name), way) for name, way in sorted(objectives.items())]
    costs = [-value if way == "max" else value for value, way in values if value is not None]
    return None if is_constant or len(costs) < len(values) else costs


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


def pareto_ranks(costs: Sequence[Costs]) -> list[int]:
    """0 on the front. One objective has a front too: its best value."""
    ranks = np.full(len(costs), len(costs))
    if defined := [place for place, each in enumerate(costs) if each is not None]:
        points = np.array([costs[place] for place in defined], float)
        ranks[defined] = moocore.pareto_rank(points.repeat(1 + (points.shape[1] == 1), axis=1))
    return list(ranks.tolist())


def _beaten(rung: Mapping[str, Costs]) -> set[str]:
    if len(rung) < _REDUCTION:
        return set()
    ranks = pareto_ranks(list(rung.values()))
    boundary = sorted(ranks)[math.ceil(len(rung) / _REDUCTION) - 1]
    return {run_id for run_id, rank in zip(rung, ranks, strict=True) if rank > boundary}
