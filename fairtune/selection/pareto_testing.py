"""Pareto testing (Laufer-Goldshtein et al., arXiv 2210.07913).

Val fixes an order of candidates, audit tests them in that order, and the first failure ends it.
A wrong certificate needs the first candidate that breaks a limit to pass, which has a chance of
at most 1 - confidence however many candidates there are.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from statistics import NormalDist

from fairtune.metrics import BUILT_IN, Catalog, Evaluation
from fairtune.metrics.inference import margin, p_value
from fairtune.metrics.limits import Limit
from fairtune.metrics.measuring import figure
from fairtune.selection.candidates import Candidate
from fairtune.selection.fronts import Objectives, front_of, loss_of, rankable
from fairtune.selection.problem import Problem, compares_groups, tested_by

POWER = 0.8
"""The chance of passing at which the audit data needed is worked out."""
# Audit's standard errors may be a little smaller than val foretells.
_SLACK = 0.9


def front_within(
    models: Iterable[Candidate], objectives: Objectives, limits: Sequence[Limit]
) -> list[Candidate]:
    """The val front of the models that meet the limits, best first."""
    within = [each for each in models if each.deployable and each.meets(limits)]
    limited: Objectives = {
        limit.metric: "min" if limit.operator == "<=" else "max" for limit in limits
    }
    front = front_of(rankable(within, objectives), {**objectives, **limited})
    return [each for each in front if not each.is_constant]


def safety_front(val: Mapping[Candidate, Evaluation], problem: Problem) -> list[Candidate]:
    """The models that no other beats both in the objective and in its margin to the limits.

    Along this front safety falls as the objective improves, so a test in that order goes far.
    """
    limits = [limit for limit in problem.limits if tested_by(limit, problem.catalog).test]
    margins = {each: lowest_margin(val[each], limits, problem.catalog) for each in val if limits}
    front, safest = [], -math.inf
    for model in sorted(
        margins, key=lambda each: (loss_of(each, problem.objectives), -margins[each])
    ):
        if margins[model] > safest and not model.is_constant:
            front.append(model)
            safest = margins[model]
    return front


def testing_order(
    val: Mapping[str, Evaluation], limits: Sequence[Limit], catalog: Catalog
) -> list[str]:
    """Model ids by their margin on val, safest first. Margins don't round to 0, as p-values do."""
    return sorted(val, key=lambda model_id: -lowest_margin(val[model_id], limits, catalog))


def passing_models(
    order: Sequence[str],
    audit: Callable[[str], Evaluation],
    limits: Sequence[Limit],
    confidence: float,
    catalog: Catalog = BUILT_IN,
) -> list[str]:
    """The models that pass on audit, up to the first that doesn't."""
    return list(takewhile(lambda each: passes(audit(each), limits, confidence, catalog), order))


def passes(
    results: Evaluation, limits: Sequence[Limit], confidence: float, catalog: Catalog = BUILT_IN
) -> bool:
    """Whether every limit passes its metric's test. That takes no correction."""
    return all(
        p_value(tested_by(limit, catalog), results, limit.bound) <= 1 - confidence
        for limit in limits
    )


def lowest_margin(results: Evaluation, limits: Sequence[Limit], catalog: Catalog) -> float:
    """By how many standard errors the closest limit holds; minus infinity if a cell is empty."""
    return min(margin(tested_by(limit, catalog), results, limit.bound) for limit in limits)


def is_out_of_reach(val: Evaluation, audit_size: int, problem: Problem, level: float) -> bool:
    """Whether this model would fail on so few audit rows even if they showed no gap at all."""
    scale = math.sqrt(audit_size / val.counts.instances.sum())
    for limit in problem.limits:
        metric = tested_by(limit, problem.catalog)
        own = margin(metric, val, limit.bound)
        room = abs(limit.bound - (figure(metric, val) or 0))
        if compares_groups(metric) and own > 0 and room > 0:
            most_room = limit.bound if metric.is_gap else 1 - limit.bound
            if scale * own * most_room / room < _SLACK * NormalDist().inv_cdf(1 - level):
                return True
    return False


def margin_needed(confidence: float) -> float:
    """The true margin, in standard errors, that passes with a chance of `POWER`."""
    return NormalDist().inv_cdf(confidence) + NormalDist().inv_cdf(POWER)


def size_needed(
    results: Evaluation, limits: Sequence[Limit], confidence: float, catalog: Catalog = BUILT_IN
) -> int | None:
    """How many instances with these figures would pass. None if the figures break a limit."""
    lowest = lowest_margin(results, limits, catalog)
    if lowest < 1e-6:
        return None
    size = math.ceil(results.counts.instances.sum() * (margin_needed(confidence) / lowest) ** 2)
    return int(round(size, 2 - len(str(size))))
