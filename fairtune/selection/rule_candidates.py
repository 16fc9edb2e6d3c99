"""A study's candidates under `adjust`: its best scorers, each with many decision rules."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from fairtune import findings
from fairtune.core.errors import InputError
from fairtune.core.scores import Scores
from fairtune.core.spelling import spelled
from fairtune.findings import Finding
from fairtune.metrics import Evaluation
from fairtune.metrics.catalog import DEFAULT_AGAINST
from fairtune.metrics.measuring import figure
from fairtune.model.rule import Calibration, Chances, Rule, true_groups
from fairtune.rules.goal import Aim, Goal, can_be_fitted
from fairtune.rules.paths import MAX_GROUPS, group_rules, own_threshold, threshold_rules
from fairtune.selection.candidates import Candidate, S, Solution, Trial, by_study, candidates_in
from fairtune.selection.constant_predictor import well_above_constant
from fairtune.selection.evaluation import evaluation_of, with_figures, with_rule
from fairtune.selection.fronts import front_of, loss_of, rankable
from fairtune.selection.pareto_testing import safety_front
from fairtune.selection.problem import Problem
from fairtune.selection.stored_data import group_model_of
from fairtune.spec.model import is_set_by_rules, quality_of_scores, uses_labels
from fairtune.store.snapshot import MissingScoresError, Snapshot

RUNS_FITTED = 5
"""How many of a study's runs get a whole front of rules. More would only be luckier on val."""


class RuleFitter:
    """Fits decision rules for one problem, on val alone."""

    def __init__(self, stored: Snapshot, problem: Problem) -> None:
        self._stored, self._problem = stored, problem
        self._goal = _goal_of(problem)
        self._records = list(problem.records.values())
        self.findings: list[Finding] = []

    def solutions(self, trials: Sequence[Trial]) -> list[Solution]:
        """The trials of one set of data, with candidates in place of an adjusted study's.

        Raises `InputError` if runs can't be given rules.
        """
        return [
            solution
            for own in by_study(trials).values()
            for solution in (
                self.candidates(candidates_in(own)) if self._problem.adjusts(own[0].study) else own
            )
        ]

    def candidates(self, runs: Sequence[Candidate]) -> list[Candidate]:
        """Those of one study's runs with rules that are worth showing or testing."""
        objectives, limits = self._problem.objectives, self._problem.limits
        best = list(islice(self._scored(self._best_scorers_first(runs)), RUNS_FITTED))
        if not best:
            self._val_scores(runs[0])
        # So that rules never do worse on val than the runs do without them.
        plain = rankable(runs, objectives)
        plain = front_of(plain, objectives) + front_of(
            [each for each in plain if each.meets(limits)], objectives
        )
        val: dict[Candidate, Evaluation] = {}
        for run, scores in best:
            val |= self._measured(run, scores, is_fitted=True)
        for run, scores in self._scored(plain):
            val |= self._measured(run, scores, is_fitted=False)
        ranked = _distinct(rankable(val, objectives), self._problem.metrics)
        within = [each for each in ranked if each.meets(limits)]
        kept = [*front_of(ranked, objectives), *front_of(within, objectives)]
        kept += filter(None, [_best_blind(ranked, self._problem)])
        needed = without_needless_shifts(ranked, self._problem)
        within = [each for each in needed if each.meets(limits)]
        useful = well_above_constant(self._stored, within, self._problem)
        kept += safety_front({each: val[each] for each in useful}, self._problem)
        return [
            with_rule(
                self._stored, Candidate(each.study, each.run), each.rule, self._problem.records
            )
            for each in dict.fromkeys(kept)
            if each.rule
        ]

    def _best_scorers_first(self, runs: Sequence[Candidate]) -> Sequence[Candidate]:
        metric = quality_of_scores(self._records)
        try:
            filled = with_figures(self._stored, [each.run for each in runs], {metric.name: metric})
        except MissingScoresError:
            return runs
        sign, catalog = 1 if metric.direction == "min" else -1, self._problem.catalog
        fixed = [each for each in self._problem.limits if not is_set_by_rules(catalog[each.metric])]
        places = {
            each: (not each.meets(fixed), quality is None, sign * (quality or 0))
            for each, run in zip(runs, filled, strict=True)
            for quality in [run.val.get(metric.name)]
        }
        return sorted(runs, key=places.__getitem__)

    def _scored(self, runs: Iterable[Candidate]) -> Iterator[tuple[Candidate, Scores]]:
        """Those of the runs that kept their scores, each once."""
        for run in {each.model_id: each for each in runs}.values():
            try:
                yield run, self._val_scores(run)
            except MissingScoresError:
                continue

    def _val_scores(self, plain: Candidate) -> Scores:
        try:
            scores = self._stored.scores(plain.run, "val")
        except MissingScoresError as error:
            raise MissingScoresError(
                f"decision rules need scores, and {error}. {spelled('--no-adjust')} does without "
                "rules"
            ) from None
        if scores.score is None:
            raise MissingScoresError(
                f"decision rules need scores, and the runs of study {plain.study.name} have "
                "predicted classes alone; have the trainer return Predictions(score=...)"
            )
        return scores

    def _measured(
        self, plain: Candidate, scores: Scores, is_fitted: bool
    ) -> dict[Candidate, Evaluation]:
        """The run with each of its rules, measured on val by the problem's metrics alone."""
        assert scores.score is not None
        own = replace(evaluation_of(self._stored, plain, "val"), scores=scores)
        label = scores.truth.label if uses_labels(self._records) else None
        calibration = Calibration.fit(scores.score, label, scores.truth.weight)
        chances: Chances = {}
        rules = own_threshold(scores, calibration)
        if is_fitted:
            rules, chances = self._fitted(plain, own, calibration)
        moved = list(filter(is_set_by_rules, self._records))
        needs_rows = any(each.needs_rows and each.test for each in self._records)
        found = {}
        for rule in rules:
            ruled = rule.applied_to(scores, chances)
            results = Evaluation(ruled.counts, own.train_counts, ruled)
            val = {**plain.val, **{each.name: figure(each, results) for each in moved}}
            is_constant = ruled.counts.is_constant
            model = Candidate(
                plain.study, plain.run, rule, val=val, test={}, is_constant=is_constant
            )
            found[model] = results if needs_rows else replace(results, scores=None)
        return found

    def _fitted(
        self, plain: Candidate, val: Evaluation, calibration: Calibration
    ) -> tuple[list[Rule], Chances]:
        assert val.scores is not None
        vocabulary = val.counts.vocabulary
        groupings = self._goal.groupings(vocabulary)
        if not groupings:
            return threshold_rules(val.score, calibration), {}
        if (groups := sum(vocabulary.compared(each).sum() for each in groupings)) > MAX_GROUPS:
            raise InputError(
                f"decision rules take at most {MAX_GROUPS} groups, and there are {groups}; merge "
                f"some with data.groups, set data.min_group_size, or use {spelled('--no-adjust')}"
            )
        if self._problem.question.by_group:
            chances, checksum = true_groups(val.scores.truth), None
        elif guesser := group_model_of(self._stored, plain.run):
            chances, checksum = guesser.chances("val"), guesser.checksum
        else:
            self.findings.append(findings.selection.groups_not_guessed(plain.study.name))
            return threshold_rules(val.score, calibration), {}
        rules = group_rules(val, calibration, chances, checksum, self._goal)
        if self._problem.without_fairness.limits:
            # For the best model that keeps a budget and ignores groups.
            rules = [*threshold_rules(val.score, calibration), *rules]
        return rules, chances


def without_needless_shifts(solutions: Sequence[S], problem: Problem) -> list[S]:
    """Where the best model that ignores groups meets the limits, drop the rules that beat it.

    They would lean on a person's group for no gain in fairness. Safer ones stay, to be certified.
    """
    best = _best_blind(solutions, problem)
    if best is None or not best.meets(problem.limits):
        return list(solutions)
    lowest = loss_of(best, problem.objectives)
    return [
        each
        for each in solutions
        if not (each.rule and each.rule.shifts) or loss_of(each, problem.objectives) > lowest
    ]


def _best_blind(solutions: Sequence[S], problem: Problem) -> S | None:
    """The best that ignores groups, within the limits that aren't on fairness."""
    limits = problem.without_fairness.limits
    blind = (each for each in solutions if not (each.rule and each.rule.shifts))
    usable = (each for each in blind if each.deployable and not each.is_constant)
    within = (each for each in usable if each.meets(limits))
    return min(within, key=lambda each: loss_of(each, problem.objectives), default=None)


def _goal_of(problem: Problem) -> Goal:
    records = problem.records
    against, traded = (Aim(records[name], way) for name, way in problem.objectives.items())
    limits = [
        (Aim(records[limit.metric], "min" if limit.operator == "<=" else "max"), limit.bound)
        for limit in problem.limits
    ]
    return Goal(
        # A bag is right when its rows are, so the rows' expected accuracy stands in.
        against if can_be_fitted(against.metric) else Aim(DEFAULT_AGAINST[0], "max"),
        traded if can_be_fitted(traded.metric) else None,
        [(aim, bound) for aim, bound in limits if can_be_fitted(aim.metric)],
    )


def _distinct(models: Sequence[Candidate], metrics: Sequence[str]) -> list[Candidate]:
    """The first of the models that have the same figures on val."""
    first: dict[tuple[float | None, ...], Candidate] = {}
    for model in models:
        first.setdefault(tuple(model.val.get(name) for name in metrics), model)
    return list(first.values())
