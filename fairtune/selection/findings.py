"""What a report says of a sweep, with a sensible question where the user asked none."""

import math
import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from fairtune.core.errors import InputError
from fairtune.metrics.limits import Limit
from fairtune.rules.rule import Rule
from fairtune.selection.agreement import other_meaning
from fairtune.selection.candidates import Candidate, Chosen, candidates_of
from fairtune.selection.certificate import logged_verdict
from fairtune.selection.defaults import as_report_takes, lead_study, pair_of
from fairtune.selection.fronts import choose, front_of, is_constant
from fairtune.selection.options import Options
from fairtune.selection.pareto import Comparison, Pareto, find_fronts, with_choice, with_verdict
from fairtune.selection.question import Question, ask
from fairtune.selection.selection import named_studies
from fairtune.selection.trials import Trial, by_study
from fairtune.spec.model import StudySpec
from fairtune.store.artifacts import gave_model
from fairtune.store.certifications import Certification, read_certifications
from fairtune.store.rows import Row
from fairtune.store.rule_log import RULE, model_id_of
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

    @property
    def chosen_row(self) -> Row | None:
        """The chosen run's row, with its rule if it has one."""
        if (choice := self.pareto.choice) is None:
            return None
        row = self.stored.complete_row(choice.run_id, choice.study)
        return row | ({RULE: Rule.from_json(choice.rule)} if choice.rule else {})

    @property
    def nearest_miss(self) -> Trial | None:
        """Where no model keeps the limits on val, the usable one that is closest to them."""
        pareto = self.pareto
        if pareto.choice or pareto.shortfall or len(pareto.contenders) != 1 or not pareto.limits:
            return None

        def excess(trial: Trial) -> float:
            broken = (limit for limit in pareto.limits if not limit.holds(trial.val))
            values = ((trial.val.get(limit.metric), limit.bound) for limit in broken)
            return sum(math.inf if own is None else abs(own - bound) for own, bound in values)

        pool = pareto.contenders[0].pool
        usable = (each for each in pool if each.rows[0]["deployable"] and not is_constant(each))
        return min(usable, key=excess, default=None)

    @property
    def runs_left(self) -> int:
        """How many runs the report's studies have yet to train."""
        stored = Counter(row["study"] for row in self.stored.rows)
        return sum(max(0, each.runs - stored[name]) for name, each in self.studies.items())

    def export_command(self, results: str | None = None) -> str | None:
        """The command that exports the chosen model itself, with its certificate if it has one."""
        if (row := self.chosen_row) is None:
            return None
        study, metric = self.stored.manifest.studies[row["study"]], self.question.metric
        if not gave_model(study, row):
            return None
        words = ["fairtune", "export", self.pareto.sweep, "--run", model_id_of(row)]
        words += ["--metric", self.question.files.get(metric, metric)]
        words += ["--no-adjust"] if study.adjust and RULE not in row else []
        return shlex.join([*words, "--to", "model", *(["--results", results] if results else [])])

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
    if (found := as_certified(stored, last)) is None:
        return None, (
            f"The last certificate, of run {last.run_id} for {' and '.join(last.limits)}, isn't "
            "shown: to see it, give report the options that it was made with."
        )
    if found.certificate is None:
        return None, " ".join(f"{text[:1].upper()}{text[1:]}." for text in found.warnings[-1:])
    return found, f"This is the choice that was certified last, on {last.time:%Y-%m-%d}."


def as_certified(stored: Snapshot, record: Certification) -> Pareto | None:
    """A logged certification's question and choice. None if it can't be asked again."""
    options = Options(
        record.metric,
        record.against,
        limits=record.limits,
        confidence=record.confidence,
        studies=record.studies,
        where=record.where,
        adjust=record.adjust,
        by_group=record.by_group,
    )
    try:
        fronts = find_fronts(stored, ask(stored, options))
    except InputError:
        # The log names a user's metric, but not its file.
        return None
    return with_verdict(fronts, stored, logged_verdict(stored, record))


def _chosen_now(stored: Snapshot, options: Options) -> tuple[Pareto, str]:
    given, options, assumed = options, as_report_takes(stored, options), ""
    if not options.has_limits and (limits := lead_study(stored, options).limits):
        options = replace(options, limits=[str(limit) for limit in limits])
        assumed = "The limits are the sweep file's."
    fronts = find_fronts(stored, ask(stored, options))
    if given.has_limits and options != given:
        fronts.notices.extend(
            other_meaning(stored, fronts.question, given, "pareto and export ask")
        )
    asks_for_a_gap = given.metric or len(lead_study(stored, options).objectives) > 1
    if not (fronts.limits or asks_for_a_gap):
        return _with_the_best(fronts, stored), assumed
    if not fronts.limits and (limit := _usual_limit(fronts)):
        fronts = replace(fronts, question=replace(fronts.question, limits=[limit]))
        assumed = f"No limit was given, so this report assumes {limit}; --max or --limit sets one."
    if len(fronts.contenders) > 1 and options.confidence is None:
        return fronts, assumed
    return with_choice(fronts, stored), assumed


def _with_the_best(fronts: Pareto, stored: Snapshot) -> Pareto:
    """The fronts of a sweep that asks nothing of fairness, with its best model as the choice."""
    pools = [each.pool for each in fronts.contenders]
    if len(pools) != 1 or not (best := choose(pools[0], fronts.question.objectives, [])):
        return fronts
    [candidate] = candidates_of([best[0]], stored, fronts.question.records)
    return replace(fronts, choice=Chosen.of(candidate, best[1]))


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
    pool = blind_to_groups(pareto.contenders[0].pool) or pareto.contenders[0].pool
    # Like is compared with like: a certified choice is one run, and a plain one a trial.
    rivals = [run for trial in pool for run in trial.runs()] if pareto.certificate else pool
    best = choose(rivals, pareto.question.objectives, [])
    return best and candidates_of([best[0]], stored, pareto.question.records)[0]


def blind_to_groups(pool: Sequence[Trial]) -> list[Trial]:
    """The candidates whose rule, if any, takes no account of groups: those of no limit."""
    return [each for each in pool if not (each.rule and each.rule.shifts)]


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
