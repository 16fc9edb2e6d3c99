"""How often each metric's test certifies a limit that is only just broken, and its interval covers.

python benchmarks/metric_tests.py [REPEATS]

The limit is a made-up population's true figure, and each repeat tests it on a new sample of rows.
"""

import math
import sys
import time
from dataclasses import dataclass
from itertools import product

import numpy as np

from fairtune.core.counts import Costs, Criteria, Vocabulary
from fairtune.core.scores import Scores, Truth
from fairtune.metrics import BUILT_IN, Evaluation
from fairtune.metrics.inference import interval, p_value
from fairtune.metrics.measuring import figure

POPULATION = 400_000
CONFIDENCE = 0.95
VOCABULARY = Vocabulary(("no", "yes"), {"group": ("a", "b")}, Criteria(costs=Costs(1, 5)))
LIMITS = [
    *((each, each.operator) for each in BUILT_IN.metrics if each.test),
    (BUILT_IN["selection_rate"], ">="),
]


@dataclass(frozen=True)
class Layout:
    rows: int
    minority: float
    """The share of the second group."""
    log_odds: float
    """Of a typical row's being positive: -3 makes about a tenth so."""


LAYOUTS = [Layout(400, 0.5, 0), Layout(3000, 0.3, -1), Layout(6000, 0.1, -3)]
WEIGHTS = {
    "no weights": lambda rng, predicted: None,
    "log-normal, sigma 0.7": lambda rng, predicted: rng.lognormal(0, 0.7, POPULATION),
    "log-normal, sigma 1.5": lambda rng, predicted: rng.lognormal(0, 1.5, POPULATION),
    "10 if predicted positive": lambda rng, predicted: np.where(predicted, 10.0, 1.0),
}


def population(layout: Layout, weights: str, rng: np.random.Generator) -> Scores:
    """Rows whose scores underrate the second group."""
    group = (rng.random(POPULATION) < layout.minority).astype(int)
    log_odds = rng.normal(layout.log_odds, 1.5, POPULATION)
    label = (rng.logistic(size=POPULATION) < log_odds).astype(int)
    score = 1 / (1 + np.exp(0.4 * group - log_odds))
    predicted = (score >= np.quantile(score, 1 - label.mean())).astype(int)
    weight = WEIGHTS[weights](rng, predicted)
    return Scores(Truth(VOCABULARY, label, {"group": group}, weight=weight), predicted, score)


def results_of(everyone: Scores, rows: np.ndarray) -> Evaluation:
    truth = everyone.truth
    weight = None if truth.weight is None else truth.weight[rows]
    own = Truth(VOCABULARY, truth.label[rows], {"group": truth.group["group"][rows]}, weight=weight)
    scores = Scores(own, everyone.predicted[rows], everyone.score[rows])
    return Evaluation(scores.counts, scores=scores)


def simulate(layout: Layout, weights: str, repeats: int) -> np.ndarray:
    """By limit, the shares of samples that are certified, refused and covered."""
    rng = np.random.default_rng(0)
    everyone = population(layout, weights, rng)
    whole = results_of(everyone, np.arange(POPULATION))
    limits = [(metric.for_limit(side), figure(metric, whole)) for metric, side in LIMITS]
    found = np.zeros((repeats, len(limits), 3))
    for repeat in range(repeats):
        sample = results_of(everyone, rng.integers(0, POPULATION, layout.rows))
        for at, (metric, true) in enumerate(limits):
            chance, ends = p_value(metric, sample, true), interval(metric, sample)
            is_covered = ends[0] <= true <= ends[1] if ends else math.nan
            found[repeat, at] = chance <= 1 - CONFIDENCE, math.isnan(chance), is_covered
    return np.nanmean(found, axis=0)


def main(repeats: int) -> None:
    found = np.array([simulate(*case, repeats) for case in product(LAYOUTS, WEIGHTS)])
    found = found.reshape(len(LAYOUTS), len(WEIGHTS), len(LIMITS), 3)
    print("Over the layouts: most often certified (most often refused; least often covered)")
    print(f"| limit | {' | '.join(WEIGHTS)} |\n" + "|---" * (1 + len(WEIGHTS)) + "|")
    for at, (metric, side) in enumerate(LIMITS):
        cells = (
            f"{certified.max():.1%} ({refused.max():.0%}; {covered.min():.1%})"
            for certified, refused, covered in found[:, :, at].transpose(1, 2, 0)
        )
        print(f"| `{metric.name}{side}` | {' | '.join(cells)} |")
    print(f"{repeats:,} repeats each, in {time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
