"""Warnings that go with a choice: the ways in which it may not be what the user is after."""

from collections.abc import Iterator
from dataclasses import replace

from fairtune.analysis.candidates import Candidate
from fairtune.analysis.defaults import adjusting_study
from fairtune.analysis.evaluations import counts_of
from fairtune.analysis.floor import Floor, floor_within_reach
from fairtune.analysis.question import Question
from fairtune.errors import Caution
from fairtune.metrics import Evaluation
from fairtune.metrics.catalog import DEFAULT_AGAINST
from fairtune.metrics.measuring import parts_of
from fairtune.store.rows import Row
from fairtune.store.snapshot import Snapshot

_FEW_ROWS = 50
_GROUPS_NAMED = 8
_HARD_TO_BEAT = 0.85


def broken_on_test(choice: Candidate, question: Question) -> Iterator[str]:
    """A warning for each limit that the whole of the choice's test interval breaks."""
    for limit in question.limits:
        ends = choice.test_interval.get(limit.metric)
        if ends and not any(limit.holds({limit.metric: end}) for end in ends):
            yield Caution(
                f"the chosen model meets {limit} on val, but clearly breaks it on test, with "
                f"{choice.test[limit.metric]:.3f}; --confidence chooses one that holds on new data"
            )


def own_limits_broken(choice: Candidate, question: Question) -> Iterator[str]:
    """A warning for each of the sweep's own limits that others replaced, and the choice breaks."""
    study = adjusting_study(trial.study for trial in question.trials)
    limited = {limit.metric for limit in question.limits}
    for limit in study.limits if study else ():
        name = question.catalog[limit.metric].name
        value = choice.val.get(name)
        if name not in limited and value is not None and not limit.holds({limit.metric: value}):
            yield Caution(
                f"the limits given replace the sweep's own {limit}, which this model breaks, with "
                f"{value:.3f} on val; add --limit '{limit}' to keep it"
            )


def small_groups(stored: Snapshot, row: Row, question: Question) -> Iterator[str]:
    """A warning if a rule was fitted to a limit on groups with few val rows."""
    counts = counts_of(stored, row, "val")
    unweighted = Evaluation(replace(counts, weights=None))
    limited = [question.catalog[limit.metric] for limit in question.limits]
    small = {
        (int(table.sum()), f"{part.attribute} {group}")
        for metric in limited
        if metric.by_attribute
        for part in parts_of(replace(metric, needs=()), unweighted)
        for group, table in zip(part.groups, part.by_group, strict=True)
        if table.sum() < _FEW_ROWS
    }
    if small:
        named = [f"{name} ({rows})" for rows, name in sorted(small)[:_GROUPS_NAMED]]
        groups = ", ".join(named) + (" and more" if len(small) > len(named) else "")
        yield Caution(
            f"the decision rule is fitted to groups with few rows in val: {groups}. "
            "That costs accuracy, and the limit is unlikely to hold for them on new data; sweep "
            "with data.min_group_size to leave them out, or data.groups to merge them"
        )


def near_the_floor(
    stored: Snapshot, row: Row, question: Question, kind: str, ending: str = ""
) -> Iterator[str]:
    """A warning if the run isn't clearly better than a constant. `kind` says how it was picked."""
    if floor := floor_within_reach(stored, row, question):
        yield Caution(
            f"on val the {kind} model is not clearly better than always predicting "
            f"{floor.predicts}{ending}{advice_on_rare_labels(floor, question)}"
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
