"""What a report says of a sweep, with a sensible question where the user asked none."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from fairtune.analysis.candidates import Candidate, candidates_of
from fairtune.analysis.certificate import logged_verdict
from fairtune.analysis.defaults import adjusting_study, pair_of
from fairtune.analysis.evaluations import counts_of
from fairtune.analysis.fronts import choose, front_of
from fairtune.analysis.names import MetricNames
from fairtune.analysis.options import Options
from fairtune.analysis.pareto import Comparison, Pareto, find_fronts, with_choice, with_verdict
from fairtune.analysis.question import Question, ask
from fairtune.analysis.selection import named_studies
from fairtune.analysis.trials import Trial, by_study
from fairtune.counts import Counts
from fairtune.errors import InputError
from fairtune.limits import Limit
from fairtune.rules.rule import Rule
from fairtune.spec.model import StudySpec
from fairtune.spec.places import Place
from fairtune.store.certifications import read_certifications
from fairtune.store.rule_log import RULE
from fairtune.store.snapshot import Snapshot

USUAL_GAP = 0.05


@dataclass(frozen=True)
class Findings:
    """All that a report is written from."""

    stored: Snapshot
    pareto: Pareto
    assumed: str
    """Where the limits came from, if not from the user."""
    unlimited: Candidate | None
    """What would be chosen with no limit at all: the measure of what the limits cost."""
    other_fronts: list[Pareto]
    """On the objectives of studies that searched for something else."""
    leaders: list[Trial]
    """Each study's best trial within the limits, or else its fairest, on each set of data."""

    @property
    def question(self) -> Question:
        return self.pareto.question

    def chosen_counts(self, split: str) -> Counts | None:
        """The chosen model's counts on val or test, under its rule if it has one."""
        if (choice := self.pareto.choice) is None:
            return None
        row = self.stored.complete_row(choice.run_id, choice.study)
        rule = {RULE: Rule.from_json(choice.rule)} if choice.rule else {}
        return counts_of(self.stored, row | rule, split)

    @property
    def studies(self) -> dict[str, StudySpec]:
        return named_studies(self.stored.manifest.studies, self.question.studies)


def findings_of(stored: Snapshot, options: Options) -> Findings:
    """Answer the options, or with none at all, show the last certificate.

    `options.metric` may be empty, for the sweep's own.
    """
    pareto, assumed = _last_certified(stored) if options == Options("") else (None, "")
    if pareto is None:
        pareto, assumed_now = _chosen_now(stored, options)
        assumed = f"{assumed} {assumed_now}".strip()
    return Findings(
        stored,
        pareto,
        assumed,
        _unlimited(pareto, stored),
        _other_fronts(pareto.question, stored),
        [
            _leader(trials, pareto.question)
            for comparison in pareto.comparisons
            for trials in by_study(comparison.candidates).values()
        ],
    )


def _last_certified(stored: Snapshot) -> tuple[Pareto | None, str]:
    """Read the last certificate from the log: testing again would spend the audit data anew."""
    passed = [record for record in read_certifications(stored.folder) if record.run_id]
    if not passed:
        return None, ""
    last = passed[-1]
    options = Options(
        last.metric,
        last.against,
        limits=last.limits,
        confidence=last.confidence,
        studies=last.studies,
        where=last.where,
        adjust=last.adjust,
        by_group=last.by_group,
    )
    try:
        fronts = find_fronts(stored, ask(stored, options))
    except InputError:
        # The log names a user's metric, but not its file.
        return None, (
            f"The last certificate, of run {last.run_id} for {' and '.join(last.limits)}, isn't "
            "shown: to see it, give report the options that it was made with."
        )
    assumed = f"This is the choice that was certified last, on {last.time:%Y-%m-%d}."
    return with_verdict(fronts, stored, logged_verdict(stored.folder, last)), assumed


def _chosen_now(stored: Snapshot, options: Options) -> tuple[Pareto, str]:
    studies = named_studies(stored.manifest.studies, options.studies).values()
    lead = adjusting_study(studies) or min(studies, key=lambda study: study.reference)
    assumed = ""
    if not options.metric and not lead.adjust:
        names = MetricNames(stored, [row for row in stored.rows if row["study"] == lead.name])
        with Place("--against").blamed():
            given = options.against and names.name_of(options.against)
        with Place(f"the objectives of study {lead.name}").blamed():
            objectives = [names.name_of(name) for name in lead.objectives]
        against, metric = pair_of([name for name in objectives if name != given], names.catalog)
        against = options.against or against
        options = replace(options, metric=metric, against=against)
    if not options.has_limits and lead.limits:
        options = replace(options, limits=[str(limit) for limit in lead.limits])
        assumed = "The limits are the sweep file's."
    fronts = find_fronts(stored, ask(stored, options))
    if not fronts.limits and (limit := _usual_limit(fronts)):
        fronts = replace(fronts, question=replace(fronts.question, limits=[limit]))
        assumed = f"No limit was given, so this report assumes {limit}; --max or --limit sets one."
    if len(fronts.contenders) > 1 and options.confidence is None:
        return fronts, assumed
    return with_choice(fronts, stored), assumed


def _usual_limit(fronts: Pareto) -> Limit | None:
    """Five points of gap, or where no model gets there, the best that one does."""
    metric = fronts.metric
    usable = [each for each in fronts.front if each.deployable and not each.constant]
    values = [value for each in usable if (value := each.val[metric]) is not None]
    if not values:
        return None
    if fronts.question.objectives[metric] == "max":
        return Limit(metric, ">=", math.floor(round(max(values) * 1000, 9)) / 1000)
    reached = math.ceil(round(min(values) * 1000, 9)) / 1000
    is_gap = fronts.question.catalog[metric].is_gap
    return Limit(metric, "<=", max(reached, USUAL_GAP) if is_gap else reached)


def _unlimited(pareto: Pareto, stored: Snapshot) -> Candidate | None:
    if len(pareto.contenders) != 1:
        return None
    pool = pareto.contenders[0].pool
    # Like is compared with like: a certified choice is one run, and a plain one a trial.
    rivals = [run for trial in pool for run in trial.runs()] if pareto.certificate else pool
    best = choose(rivals, pareto.question.objectives, [])
    return best and candidates_of([best[0]], stored, pareto.question.records)[0]


def best_within(
    comparison: Comparison, question: Question, limits: Sequence[Limit]
) -> Trial | None:
    """The trial that would be chosen under other limits."""
    chosen = choose(comparison.pool, question.objectives, limits)
    return chosen and chosen[0]


def _leader(trials: list[Trial], question: Question) -> Trial:
    chosen = choose(trials, question.objectives, question.limits)
    return chosen[0] if chosen else front_of(trials, question.objectives)[-1]


def _other_fronts(question: Question, stored: Snapshot) -> list[Pareto]:
    studies = {trial.study.name: trial.study for trial in question.trials}.values()
    objectives = ([question.catalog[name].name for name in each.objectives] for each in studies)
    pairs = dict.fromkeys(pair_of(each, question.catalog) for each in objectives if len(each) > 1)
    fronts = []
    for against, metric in pairs:
        if {against, metric} != set(question.objectives):
            options = Options(
                metric,
                against,
                studies=question.studies,
                where=question.where,
                adjust=question.adjust,
                by_group=question.by_group,
            )
            # An objective may be undefined on this data.
            with suppress(InputError):
                fronts.append(find_fronts(stored, ask(stored, options, may_import=False)))
    return fronts
