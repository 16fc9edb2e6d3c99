"""Ranking runs on several objectives at once."""

from collections.abc import Mapping, Sequence

import moocore
import numpy as np

from fairtune.metrics import Direction, Metrics

Costs = Sequence[float] | None
"""The objectives, lower being better. None ranks last."""


def costs_of(val: Metrics, objectives: Mapping[str, Direction], is_constant: bool = False) -> Costs:
    """A run's objectives as costs, or None if one is undefined.

    A constant predictor gets None too, since its gap of 0 would never be dominated.
    """
    values = [(val.get(name), way) for name, way in sorted(objectives.items())]
    costs = [-value if way == "max" else value for value, way in values if value is not None]
    return None if is_constant or len(costs) < len(values) else costs


def pareto_ranks(costs: Sequence[Costs]) -> list[int]:
    """Each point's Pareto rank: 0 on the front, which for one objective is its best value."""
    ranks = np.full(len(costs), len(costs))
    if defined := [place for place, each in enumerate(costs) if each is not None]:
        points = np.array([costs[place] for place in defined], float)
        ranks[defined] = moocore.pareto_rank(points.repeat(1 + (points.shape[1] == 1), axis=1))
    return list(ranks.tolist())
