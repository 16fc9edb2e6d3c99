"""How often each metric's test certifies a limit that is only just broken, and its interval covers.

python benchmarks/metric_tests.py [REPEATS [METRIC...]]

The limit is a made-up population's true figure, and each repeat tests it on a new sample of rows.
"""

import math
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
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
TRAIN = np.array([[90, 10, 0], [10, 90, 0]])
"""By group and class: the first group goes with the first class."""
BAG, CLUSTER = 2, 4
LIMITS = [
    *((each, each.operator) for each in BUILT_IN.metrics if each.test and not each.suffixes),
    (BUILT_IN["accuracy_gap_group"], ">="),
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
CLUSTERED = f"clusters of {CLUSTER}"
WEIGHTS = {
    "no weights": lambda rng, predicted: None,
    "log-normal, sigma 0.7": lambda rng, predicted: rng.lognormal(0, 0.7, POPULATION),
    "log-normal, sigma 1.5": lambda rng, predicted: rng.lognormal(0, 1.5, POPULATION),
    "10 if predicted positive": lambda rng, predicted: np.where(predicted, 10.0, 1.0),
    CLUSTERED: lambda rng, predicted: None,
}


def population(layout: Layout, weights: str, rng: np.random.Generator) -> Scores:
    """Rows whose scores underrate the second group."""
    group = (rng.random(POPULATION) < layout.minority).astype(int)
    log_odds = rng.normal(layout.log_odds, 1.5, POPULATION)
    label = (rng.logistic(size=POPULATION) < log_odds).astype(int)
    score = 1 / (1 + np.exp(0.4 * group - log_odds))
    predicted = (score >= np.quantile(score, 1 - label.mean())).astype(int)
    weight = WEIGHTS[weights](rng, predicted)
    everyone = Scores(Truth(VOCABULARY, label, {"group": group}, weight=weight), predicted, score)
    if weights != CLUSTERED:
        return everyone
    # Three rows in four are copies of their cluster's first.
    own = np.arange(POPULATION)
    rows = np.where(rng.random(POPULATION) < 0.75, own - own % CLUSTER, own)
    alike = results_of(everyone, rows).scores
    return replace(alike, truth=replace(alike.truth, cluster=own // CLUSTER))


def hard_cases(rng: np.random.Generator) -> Iterator[tuple[str, str, Scores, int]]:
    """Where a plain normal test fails: a title, a metric, a population and a sample's size."""

    def scored(label, score, group=None, classes=2):
        group = np.zeros(POPULATION, int) if group is None else group
        names = tuple(map(str, range(classes))), {"group": tuple(map(str, np.unique(group)))}
        return Truth(Vocabulary(*names), label, {"group": group}).scored(score)

    def right_by_chance(label, group, chance, classes=2):
        predicted = np.where(rng.random(POPULATION) < chance, label, (label + 1) % classes)
        return scored(label, np.eye(classes)[predicted], group, classes)

    label, draw = rng.integers(0, 2, POPULATION), rng.random(POPULATION)
    for share in (0.001, 0.004):
        sure = np.where(draw < share, 1.0 - label, 0.1 + 0.8 * label)
        yield f"{share:.1%} sure and wrong", "log_loss", scored(label, sure), 1000
    rare = (rng.random(POPULATION) < 0.1).astype(int)
    for share in (0.02, 0.1):
        score = (rng.random(POPULATION) + rare * np.where(draw < share, -1, 1) + 1) / 3
        yield f"60 positives, {share:.0%} ranked last", "auc", scored(rare, score), 600
    digit, colour = rng.integers(0, 10, (2, POPULATION))
    logits = np.exp(2.5 * np.eye(10)[digit] + rng.normal(size=(POPULATION, 10)))
    ten = scored(digit, logits / logits.sum(axis=1, keepdims=True), classes=10)
    yield "ten classes", "auc", ten, 600
    yield "ten classes", "balanced_accuracy", ten, 600
    yield "100 cells of 15", "unbiased_accuracy", right_by_chance(digit, colour, 0.98, 10), 1500
    group = np.where(draw < 0.02, 1 - label, label)
    for chance in (0.05, 0.6):
        biased = right_by_chance(label, group, np.where(group == label, 0.99, chance))
        yield f"two cells of 10 at {chance}", "unbiased_accuracy", biased, 1000


def results_of(everyone: Scores, rows: np.ndarray) -> Evaluation:
    """Those rows. Neighbours among them share a bag and, if the population has any, a cluster."""
    truth, place = everyone.truth, np.arange(len(rows))
    label, is_binary = truth.label[rows], len(truth.vocabulary.classes) == 2
    own = Truth(
        truth.vocabulary,
        label,
        {"group": truth.group["group"][rows]},
        bag=place // BAG if is_binary else None,
        bag_label=label.reshape(-1, BAG).max(axis=1) if is_binary else None,
        cluster=None if truth.cluster is None else place // CLUSTER,
        weight=None if truth.weight is None else truth.weight[rows],
    )
    scores = Scores(own, everyone.predicted[rows], everyone.score[rows])
    return Evaluation(scores.counts, TRAIN, scores)


def whole_units(rows: np.ndarray, size: int) -> np.ndarray:
    """As many rows, in whole bags or clusters of the population."""
    return (rows[: len(rows) // size, None] // size * size + np.arange(size)).ravel()


def shares(everyone: Scores, size: int, limits: list, repeats: int, rng) -> np.ndarray:
    """By limit, the shares of samples that are certified, refused and covered."""
    whole = results_of(everyone, np.arange(POPULATION))
    limits = [(metric.for_limit(side), figure(metric, whole)) for metric, side in limits]
    found = np.zeros((repeats, len(limits), 3))
    for repeat in range(repeats):
        rows = rng.integers(0, POPULATION, size)
        rows = whole_units(rows, CLUSTER) if whole.is_clustered else rows
        of_rows = results_of(everyone, rows)
        of_bags = of_rows if whole.is_clustered else results_of(everyone, whole_units(rows, BAG))
        for at, (metric, true) in enumerate(limits):
            sample = of_bags if "bags" in metric.needs else of_rows
            chance, ends = p_value(metric, sample, true), interval(metric, sample)
            is_covered = ends[0] <= true <= ends[1] if ends else math.nan
            found[repeat, at] = chance <= 1 - CONFIDENCE, math.isnan(chance), is_covered
    return np.nanmean(found, axis=0)


def simulate(layout: Layout, weights: str, repeats: int, limits: list = LIMITS) -> np.ndarray:
    """`shares`, for that population."""
    rng = np.random.default_rng(0)
    return shares(population(layout, weights, rng), layout.rows, limits, repeats, rng)


def main(repeats: int, names: list[str]) -> None:
    limits = [each for each in LIMITS if each[0].name in names or not names]
    found = np.array([simulate(*case, repeats, limits) for case in product(LAYOUTS, WEIGHTS)])
    found = found.reshape(len(LAYOUTS), len(WEIGHTS), len(limits), 3)
    print("Over the layouts: most often certified (most often refused; least often covered)")
    print(f"| limit | {' | '.join(WEIGHTS)} |\n" + "|---" * (1 + len(WEIGHTS)) + "|")
    for at, (metric, side) in enumerate(limits):
        cells = (
            f"{certified.max():.1%} ({refused.max():.0%}; {np.nanmin(covered):.1%})"
            for certified, refused, covered in found[:, :, at].transpose(1, 2, 0)
        )
        print(f"| `{metric.name}{side}` | {' | '.join(cells)} |")
    rng = np.random.default_rng(0)
    for title, name, everyone, size in hard_cases(rng):
        if name in names or not names:
            limit = BUILT_IN[name], BUILT_IN[name].operator
            [(certified, refused, covered)] = shares(everyone, size, [limit], repeats, rng)
            print(f"`{name}`, {title}: {certified:.1%} ({refused:.0%}; {covered:.1%})")
    print(f"{repeats:,} repeats each, in {time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000, sys.argv[2:])
