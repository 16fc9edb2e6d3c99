"""Whether `report` and the other commands take the same options for the same question."""

from collections.abc import Iterator

from fairtune.core.errors import Caution, FairtuneError
from fairtune.selection.fronts import choose, rankable
from fairtune.selection.options import Options
from fairtune.selection.pareto_testing import candidates_among
from fairtune.selection.question import Question, ask
from fairtune.store.snapshot import Snapshot


def other_meaning(
    stored: Snapshot, question: Question, elsewhere: Options, commands: str
) -> Iterator[str]:
    """A warning if `commands`, which make `elsewhere` of these options, may pick another model."""
    if (elsewhere.against or question.against, elsewhere.metric) == tuple(question.objectives):
        return
    try:
        other = ask(stored, elsewhere, may_import=False)
    except FairtuneError:
        return
    if other.objectives == question.objectives or not (other.limits and question.limits):
        return
    has_rules = any(question.adjusts(trial.study) for trial in question.trials)
    if other.limits == question.limits and not has_rules and _picks(other) == _picks(question):
        return
    yield Caution(
        f"this asks for {_in_words(question)}, but with the same options {commands} for "
        f"{_in_words(other)}, which may be another model; --metric {question.metric} --against "
        f"{question.against} makes them agree"
    )


def _picks(question: Question) -> list[str]:
    """The runs that would be tested or, without a confidence, chosen."""
    trials = [each for each in question.trials if each.is_complete and not each.study.reference]
    if question.confidence is not None:
        runs = (run for trial in trials for run in trial.runs())
        found = candidates_among(runs, question.objectives, question.limits)
        return [run.rows[0]["run_id"] for run in found]
    chosen = choose(rankable(trials, question.objectives), question.objectives, question.limits)
    return [chosen[1]["run_id"]] if chosen else []


def _in_words(question: Question) -> str:
    return f"the best {question.against} with {' and '.join(map(str, question.limits))}"
