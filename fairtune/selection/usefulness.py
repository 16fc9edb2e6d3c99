"""Warnings that a model keeps its limits by being of little use."""

from collections.abc import Iterator, Sequence

from fairtune.core.errors import Caution
from fairtune.metrics import Evaluation
from fairtune.metrics.catalog import DEFAULT_AGAINST
from fairtune.metrics.classification import SELECTION_RATE
from fairtune.metrics.small_groups import group_in_the_way
from fairtune.selection.certificate import worth_testing
from fairtune.selection.evaluations import counts_of, sampled_evaluation_of
from fairtune.selection.floor import Floor, floor_of, floor_within_reach
from fairtune.selection.fronts import choose
from fairtune.selection.question import Question
from fairtune.selection.shortfall import rows_needed
from fairtune.selection.trials import Trial
from fairtune.store.rows import Row
from fairtune.store.snapshot import MissingScoresError, Snapshot

_HARD_TO_BEAT = 0.85
_POOR, _GOOD = 2 / 3, 0.8
"""Shares of the uncertified choice's gain over a constant predictor."""
_HARDLY_EVER = 0.1
"""How often a class is predicted, as a share of how often it is true."""


def near_the_floor(stored: Snapshot, row: Row, question: Question, kind: str) -> Iterator[str]:
    """A warning if the run isn't clearly better than a constant. `kind` says how it was picked."""
    if floor := floor_within_reach(stored, row, question):
        yield Caution(
            f"on val the {kind} model is not clearly better than always predicting "
            f"{floor.predicts}{advice_on_rare_labels(floor, question)}"
        )


def one_sided(stored: Snapshot, row: Row, question: Question, kind: str) -> Iterator[str]:
    """A warning if the run hardly ever predicts one of two classes, and wasn't asked not to."""
    test = Evaluation(counts_of(stored, row, "test"))
    classes, table = test.counts.vocabulary.classes, test.counts.instances
    if len(classes) != 2 or SELECTION_RATE.name in question.metrics:
        return
    by_label = table.reshape(-1, *table.shape[-2:]).sum(axis=0)
    predicted, true = by_label.sum(axis=0), by_label[:-1].sum(axis=1)
    rare = int(predicted.argmin())
    usual = true[rare] / true.sum() if true.any() else _HARDLY_EVER
    if predicted[rare] < _HARDLY_EVER * usual * predicted.sum():
        truly = f", though {usual:.1%} of those with a label are that" if true.any() else ""
        yield Caution(
            f"the {kind} model predicts {classes[rare]} for only {predicted[rare]:,} of "
            f"{predicted.sum():,} test rows{truly}; a model that hardly decides is fair and useless"
        )


def price_of_the_certificate(
    stored: Snapshot, run: Trial, pool: Sequence[Trial], question: Question, audit_size: int
) -> Iterator[str]:
    """A warning if the certified run is much worse than the choice without a certificate."""
    runs = [each for trial in pool for each in trial.runs()]
    against, floor = question.against, floor_of(stored, run.rows[0], question)
    plain, lowest = choose(runs, question.objectives, question.limits), floor.val.get(against)
    own, best = run.val.get(against), plain and plain[0].val.get(against)
    if own is None or best is None or lowest is None:
        return
    sign = 1 if question.objectives[against] == "max" else -1
    gain = sign * (best - lowest)
    if gain <= 0 or sign * (own - lowest) >= _POOR * gain:
        return
    limited = [question.catalog[limit.metric] for limit in question.limits]
    good = [
        each.rows[0]
        for each in worth_testing(stored, runs, question)
        if sign * ((each.val[against] or 0) - lowest) >= _GOOD * gain
    ]
    try:
        val = [sampled_evaluation_of(stored, row, "val", limited) for row in good]
    except MissingScoresError:
        val = []
    yield Caution(
        f"the certified model is of little use: on val its {against} is {own:.3f}, against "
        f"{lowest:.3f} for always predicting {floor.predicts} and {best:.3f} for the choice "
        f"without a certificate. Audit has {audit_size:,} rows; for a model with most of that "
        f"gain, {rows_needed(val, audit_size, question)[1]}"
        + group_in_the_way(limited, counts_of(stored, run.rows[0], "val"))
    )


def advice_on_rare_labels(floor: Floor, question: Question) -> str:
    """A further sentence, where rules are asked for an accuracy that a constant nearly has."""
    has_rules = any(question.adjusts(trial.study) for trial in question.trials)
    if not has_rules or question.against != DEFAULT_AGAINST[0].name:
        return ""
    if (accuracy := floor.val.get(question.against) or 0) < _HARD_TO_BEAT:
        return ""
    return (
        f". Always predicting {floor.predicts} is right for {accuracy:.0%} of val, so accuracy "
        "says little; try --against f1, or sweep with `costs`"
    )
