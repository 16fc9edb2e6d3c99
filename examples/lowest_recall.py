"""A metric in one file, with a test that certifies it. On any finished sweep of two classes:

fairtune pareto --limit 'examples/lowest_recall.py:LOWEST_RECALL>=0.3' --confidence 0.95
"""

from scipy.stats import binom

from fairtune import Evaluation, Metric


def found_and_positive(results: Evaluation):
    positives = results.by_group[:, 1]
    return positives[:, 1], positives.sum(axis=1)


def lowest_recall(results: Evaluation) -> float:
    found, positive = found_and_positive(results)
    return (found / positive).min()


def p_value(results: Evaluation, bound: float) -> float:
    """The exact binomial test, which every group must pass."""
    found, positive = found_and_positive(results)
    return binom.sf(found - 1, positive, bound).max()


LOWEST_RECALL = Metric(
    name="lowest_recall",
    direction="max",
    range=(0, 1),
    needs=("labels",),
    by_attribute=True,
    compute=lowest_recall,
    test=p_value,
    definition="the lowest share of positives that is found in any group; at 1, none is missed",
)
