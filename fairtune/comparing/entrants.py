"""The studies of a comparison, each stood for by what it would choose on val."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairtune.core.errors import Caution, InputError, match_name
from fairtune.core.text import assignment_text, counted
from fairtune.selection.adjusting import Adjuster
from fairtune.selection.doubts import about_the_data
from fairtune.selection.fronts import choose, comparable_groups, rankable
from fairtune.selection.options import Options
from fairtune.selection.question import Question, ask
from fairtune.selection.selection import data_labels
from fairtune.selection.trials import Trial
from fairtune.spec.model import StudySpec
from fairtune.store.rows import Row
from fairtune.store.snapshot import Snapshot


@dataclass(frozen=True)
class Entrant:
    """One study in a comparison."""

    name: str
    stored: Snapshot
    study: StudySpec
    question: Question
    scored_on: tuple[str, ...]
    """Equal for studies with the same val and test data."""
    chosen: Sequence[Row]
    """One model for each seed. Empty if nothing keeps the limits on val."""
    notices: Sequence[str]


def entrants_of(sweeps: Sequence[Snapshot], options: Options) -> list[Entrant]:
    """The studies in the order named. Raises `InputError` unless they have the same data."""
    entrants: list[Entrant] = []
    for stored, study in _selected(sweeps, options.studies):
        is_only = len(_studies_of(stored)) == 1
        name = study.name
        if len(sweeps) > 1:
            name = stored.folder.name if is_only else f"{stored.folder.name}/{name}"
        try:
            entrants.append(_entrant(name, stored, study, options, is_first=not entrants))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        # The first study's metrics and limits are everyone's.
        first = entrants[0].question
        options = replace(
            options,
            metric=first.files.get(first.metric, first.metric),
            against=first.files.get(first.against, first.against),
            limits=options.limits if options.has_limits else list(map(str, first.limits)),
        )
    if len(entrants) < 2:
        raise InputError("a comparison needs two studies; name another sweep or --study")
    for each in entrants[1:]:
        if each.scored_on != entrants[0].scored_on:
            raise InputError(
                f"{entrants[0].name} and {each.name} were scored on different val or test data, so "
                "they don't compare. Sweep both with the same `data`, or narrow them with --study "
                "or --where"
            )
    return entrants


def _studies_of(stored: Snapshot) -> dict[str, StudySpec]:
    """A sweep's studies. The further seeds of `best_seeds` count with their own study."""
    return {name: each for name, each in stored.manifest.studies.items() if not each.best_of}


def _selected(sweeps: Sequence[Snapshot], names: Sequence[str]) -> list[tuple[Snapshot, StudySpec]]:
    every = {
        f"{stored.folder.name}/{name}": (stored, study)
        for stored in sweeps
        for name, study in _studies_of(stored).items()
    }
    picked = []
    for written in names:
        try:
            name = match_name("study", written, {study.name for _, study in every.values()})
            picked += [key for key, (_, study) in every.items() if study.name == name]
        except ValueError as error:
            if written not in every:
                raise InputError(f"--study: {error}") from None
            picked.append(written)
    return [every[key] for key in dict.fromkeys(picked or every)]


def _entrant(
    name: str, stored: Snapshot, study: StudySpec, options: Options, is_first: bool
) -> Entrant:
    companions = [
        each.name for each in stored.manifest.studies.values() if each.best_of == study.name
    ]
    question = ask(stored, replace(options, studies=[study.name, *companions]))
    if not (is_first or options.has_limits):
        question = replace(question, limits=[])
    own = [trial for trial in question.trials if trial.is_complete]
    groups = comparable_groups(own, question.metrics, question.catalog)
    if len(groups) != 1:
        raise InputError(_why_not_one(groups))
    notices = [*question.notices, *about_the_data(own)]
    if (left := study.runs - sum(row["study"] == study.name for row in stored.rows)) > 0:
        notices.append(Caution(f"it is unfinished, with {counted(left, 'run')} to go"))
    rows = _choice(stored, question, own)
    first = own[0].rows[0]
    bags = [first["scored_bags"]] if question.catalog.need_bags(question.metrics) else []
    scored_on = first["scored_instances"], *bags
    if any(row["scored_instances"] != scored_on[0] for row in rows):
        raise InputError("its seeds were scored on different rows, so they don't compare")
    return Entrant(name, stored, study, question, scored_on, rows, notices)


def _why_not_one(groups: Sequence[Sequence[Trial]]) -> str:
    if not groups:
        return "it has no complete trial"
    settings = data_labels(groups)[0].items()
    wheres = (f"--where {shlex.quote(assignment_text(*each))}" for each in settings)
    return (
        f"its trials were scored on {len(groups)} different sets of val and test data; pick one, "
        f"such as with {' '.join(wheres) or '--where KEY=VALUE'}"
    )


def _choice(stored: Snapshot, question: Question, trials: Sequence[Trial]) -> list[Row]:
    """The chosen trial's runs, or with decision rules each seed's own choice."""
    objectives, limits = question.objectives, question.limits
    if not question.adjusts(trials[0].study):
        ranked = rankable(trials, objectives)
        # What `best_seeds` repeats has won already, and its mean mustn't lose to one lucky seed.
        repeated = [trial for trial in ranked if trial.study.best_of]
        choice = choose(repeated, objectives, limits) or choose(ranked, objectives, limits)
        return list(choice[0].rows) if choice else []
    by_seed = defaultdict(list)
    for run in (run for trial in trials for run in trial.runs()):
        by_seed[run.rows[0]["seed"]].append(run)
    adjuster = Adjuster(stored, question)
    choices = [choose(adjuster.candidates(runs), objectives, limits) for runs in by_seed.values()]
    return [each[1] for each in choices if each] if all(choices) else []
