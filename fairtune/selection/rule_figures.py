"""A run's row as it would be had the run predicted by a decision rule."""

from collections.abc import Mapping
from functools import cache

from fairtune.data.dataset import SHOWN
from fairtune.metrics import BUILT_IN, Metric
from fairtune.metrics.measuring import figure
from fairtune.rules.rule import Rule
from fairtune.selection.evaluations import counts_of, evaluation_of, own_numbers
from fairtune.spec.steering import is_set_by_rules
from fairtune.store.rows import Row, metrics_of
from fairtune.store.rule_log import RULE
from fairtune.store.snapshot import Snapshot


def with_rule(stored: Snapshot, row: Row, rule: Rule, asked: Mapping[str, Metric]) -> Row:
    """The row with the rule, and with its figures on val and test.

    Figures of scores carry over. Those that fairtune can't compute again are null: the trainer's
    own numbers, and a user's metrics that aren't `asked` for.
    """
    ruled, own = row | {RULE: rule}, own_numbers(row)
    val = counts_of(stored, ruled, "val")
    attributes = tuple(val.vocabulary.attributes)
    names = dict.fromkeys([*metrics_of(row, "val"), *asked])
    known = {name: asked.get(name) or _built_in(name, attributes) for name in names.keys() - own}
    moved = {name: metric for name, metric in known.items() if is_set_by_rules(metric)}
    lost = [name for name in names if name not in known or not known[name].is_computed]
    for split in SHOWN:
        results = evaluation_of(stored, ruled, split, list(moved.values()))
        ruled |= {f"{split}_{name}": figure(metric, results) for name, metric in moved.items()}
        ruled |= {f"{split}_{name}": None for name in lost}
    return ruled | {"constant": val.is_constant}


@cache
def _built_in(name: str, attributes: tuple[str, ...]) -> Metric:
    return BUILT_IN.on(attributes)[name]
