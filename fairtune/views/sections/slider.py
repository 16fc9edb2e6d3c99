"""The choice under other limits, for a reader to move through."""

from collections.abc import Iterator

import numpy as np

from fairtune.metrics.limits import Limit
from fairtune.selection.findings import best_within
from fairtune.selection.fronts import front_of, is_constant
from fairtune.selection.pareto import Pareto
from fairtune.store.rule_log import model_id_of
from fairtune.views.page import Slider
from fairtune.views.sections.words import amount, limits_in_words

_MOST_STOPS = 25


def limit_slider(pareto: Pareto) -> Iterator[Slider]:
    """A stop for each of some models on the front, at the limit that just lets it in."""
    question, [comparison] = pareto.question, pareto.contenders
    metric, is_gap = question.catalog[pareto.metric], question.objectives[pareto.metric] == "min"
    usable = [
        each for each in front_of(comparison.pool, question.objectives) if not is_constant(each)
    ]
    reached = 1000 * np.array([each.val[pareto.metric] for each in usable], float)
    bounds = np.unique((np.ceil if is_gap else np.floor)(reached.round(6))) / 1000
    own = [limit.bound for limit in pareto.limits if limit.metric == pareto.metric]
    others = [limit for limit in pareto.limits if limit.metric != pareto.metric]
    stops = {}
    for bound in sorted({*bounds[:: -(-len(bounds) // _MOST_STOPS) or 1].tolist(), *own}):
        limits = [Limit(pareto.metric, "<=" if is_gap else ">=", bound), *others]
        if best := best_within(comparison, question, limits):
            against = question.catalog[pareto.against]
            which = f"study {best.study.name}, trial {best.number}"
            which += f" with a rule, as model {model_id_of(best.rows[0])}" if best.rule else ""
            stops[bound] = (
                f"To keep {limits_in_words(limits, question.catalog)} on the validation rows, take "
                f"{which}. On test its {metric.words} is "
                f"{amount(metric, best.test.get(pareto.metric))}, and its {against.words} "
                f"{amount(against, best.test.get(pareto.against))}. This is not certified."
            )
    if len(stops) > 1:
        start = min(stops, key=lambda bound: abs(bound - (own or [bound])[0]))
        yield Slider("Move the limit", list(stops.values()), list(stops).index(start))
