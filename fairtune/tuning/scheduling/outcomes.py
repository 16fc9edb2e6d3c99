"""Checking what a trainer returned, so that a plug-in's mistake fails its runs and nothing else."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral, Real

from fairtune.core.errors import quoted
from fairtune.core.scores import Scores
from fairtune.data.dataset import SHOWN
from fairtune.trainers.protocol import Failed, Outcome, Stopped, Trained


def checked_outcomes(returned: object, may_stop: Sequence[bool]) -> list[Outcome]:
    """One outcome for each run of a job, with a `Failed` in place of any that can't be stored.

    `may_stop` tells for each run whether early stopping could have ended it.
    """
    outcomes = list(returned) if isinstance(returned, list | tuple | Iterator) else None
    if outcomes is None or len(outcomes) != len(may_stop):
        given = _a_value(returned) if outcomes is None else f"a list of {len(outcomes)}"
        advice = f"Return a list with one outcome for each of job.settings, here {len(may_stop)}"
        return [Failed(f"the trainer returned {given}. {advice}")] * len(may_stop)
    return [
        Failed(f"the trainer returned {mistake}") if mistake else outcome
        for outcome, is_judged in zip(outcomes, may_stop, strict=True)
        for mistake in [_mistake_in(outcome, is_judged)]
    ]


def _mistake_in(outcome: object, may_stop: bool) -> str | None:
    if isinstance(outcome, Failed):
        return None if isinstance(outcome.error, str) else "a Failed whose error is no text"
    if not isinstance(outcome, Trained | Stopped):
        return f"{_a_value(outcome)} for a run, in place of a fairtune.Trained"
    if not isinstance(outcome.steps, Integral | None):
        return f"{_a_value(outcome.steps)} as steps, in place of a whole number"
    if mistake := _mistake_in_figures(outcome.curve, "curve"):
        return mistake
    if isinstance(outcome, Stopped):
        return None if may_stop else "Stopped for a run that early stopping didn't end"
    for field in ("scores", "weights", "extra"):
        if not isinstance(value := getattr(outcome, field), Mapping):
            return f"{_a_value(value)} as {field}, in place of a dict"
    return _mistake_in_scores(outcome.scores) or _mistake_in_figures(
        outcome.extra.values(), "extra"
    )


def _mistake_in_scores(scores: Mapping[str, object]) -> str | None:
    for split in dict.fromkeys([*SHOWN, *scores]):
        if not isinstance(scores.get(split), Scores):
            given = f"{_a_value(scores[split])} as" if split in scores else "no"
            return f"{given} {split} scores. Give job.data.truth({split!r}).scored(probabilities)"
    return None


def _mistake_in_figures(entries: object, field: str) -> str | None:
    for figures in entries if isinstance(entries, Iterable) else [entries]:
        if not isinstance(figures, Mapping):
            return f"{_a_value(figures)} in {field}, in place of a dict of numbers"
        for name, value in figures.items():
            if not isinstance(name, str) or not isinstance(value, Real | None):
                return f"{_a_value(value)} for {quoted(name)} in {field}, which holds named numbers"
    return None


def _a_value(value: object) -> str:
    return f"a value of type {type(value).__name__}"
