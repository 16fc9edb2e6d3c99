"""A study's candidates under `adjust`: its best scorers, each with many decision rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from fairtune.core.errors import InputError
from fairtune.core.scores import Scores
from fairtune.metrics import Evaluation, Metric
from fairtune.metrics.catalog import DEFAULT_AGAINST
from fairtune.metrics.measuring import figure
from fairtune.rules.calibration import Calibration
from fairtune.rules.goal import Aim, Goal, can_be_fitted
from fairtune.rules.paths import MAX_GROUPS, group_rules, own_threshold, threshold_rules
from fairtune.rules.rule import Chances, Rule, true_groups
from fairtune.selection.evaluations import evaluation_of, with_figures
from fairtune.selection.floor import well_above_the_floor
from fairtune.selection.fronts import front_of, meets, rankable
from fairtune.selection.group_chances import group_model_of
from fairtune.selection.pareto_testing import safety_front
from fairtune.selection.question import Question
from fairtune.selection.rule_figures import with_rule
from fairtune.selection.trials import Trial, by_study
from fairtune.spec.steering import is_set_by_rules, quality_of_scores, uses_labels
from fairtune.store.rows import Row
from fairtune.store.rule_log import RULE
from fairtune.store.snapshot import MissingScoresError, Snapshot

RUNS_FITTED = 5
"""How many of a study's runs get a whole front of rules. More would only be luckier on val."""


class Adjuster:
    """Fits decision rules for one question, on val alone."""

    def __init__(self, stored: Snapshot, question: Question) -> None:
        self._stored, self._question = stored, question
        self._goal = _goal_of(question)
        self._records = list(question.records.values())
        self._uses_labels = uses_labels(self._records)
        self.notices: list[str] = []

    def candidates(self, trials: Sequence[Trial]) -> list[Trial]:
        """The trials of one set of data, with (run, rule) pairs in place of an adjusted study's.

        Raises `InputError` if runs can't be given rules.
        """
        return [
            candidate
            for own in by_study(trials).values()
            for candidate in (self._pairs(own) if self._question.adjusts(own[0].study) else own)
        ]

    def _pairs(self, trials: Sequence[Trial]) -> list[Trial]:
        """The (run, rule) pairs of one study that are worth showing."""
        objectives, limits = self._question.objectives, self._question.limits
        runs = [run for trial in trials for run in trial.runs()]
        best = list(islice(self._scored(self._best_scorers_first(runs)), RUNS_FITTED))
        if not best:
            self._val_scores(runs[0].rows[0])
        # So that rules never do worse on val than the runs do without them.
        plain = front_of(rankable(runs, objectives), objectives)
        plain += front_of(
            [run for run in rankable(runs, objectives) if meets(run, limits)], objectives
        )
        val: dict[Trial, Evaluation] = {}
        for run, scores in best:
            val |= self._measured(run, scores, is_fitted=True)
        for run, scores in self._scored(list(dict.fromkeys(plain))):
            val |= self._measured(run, scores, is_fitted=False)
        ranked = _distinct(rankable(val, objectives), self._question.metrics)
        within = [pair for pair in ranked if meets(pair, limits)]
        kept = [*front_of(ranked, objectives), *front_of(within, objectives)]
        # For those who set no limit, and so need no guess of a group.
        blind = (pair for pair in ranked if pair.rule and not pair.rule.shifts)
        kept += sorted(blind, key=self._question.loss_of)[:1]
        useful = well_above_the_floor(self._stored, within, self._question)
        kept += safety_front({pair: val[pair] for pair in useful}, self._question)
        return [self._with_all_figures(pair) for pair in dict.fromkeys(kept)]

    def _best_scorers_first(self, runs: list[Trial]) -> list[Trial]:
        metric = quality_of_scores(self._records)
        column, rows = f"val_{metric.name}", [run.rows[0] for run in runs]
        try:
            rows = with_figures(self._stored, rows, {metric.name: metric})
        except MissingScoresError:
            return runs
        sign = 1 if metric.direction == "min" else -1
        fixed = [
            limit
            for limit in self._question.limits
            if not is_set_by_rules(self._question.catalog[limit.metric])
        ]
        places = [
            (not meets(run, fixed), row.get(column) is None, sign * (row.get(column) or 0))
            for run, row in zip(runs, rows, strict=True)
        ]
        return [runs[at] for at in sorted(range(len(runs)), key=places.__getitem__)]

    def _scored(self, runs: Sequence[Trial]) -> Iterator[tuple[Trial, Scores]]:
        """Those of the runs that kept their scores, each once."""
        for run in {run.rows[0]["run_id"]: run for run in runs}.values():
            try:
                yield run, self._val_scores(run.rows[0])
            except MissingScoresError:
                continue

    def _val_scores(self, row: Row) -> Scores:
        try:
            scores = self._stored.scores(row, "val")
        except MissingScoresError as error:
            raise MissingScoresError(
                f"decision rules need scores, and {error}. --no-adjust does without rules"
            ) from None
        if scores.score is None:
            raise MissingScoresError(
                f"decision rules need scores, and the runs of study {row['study']} have predicted "
                "classes alone; have the trainer return Predictions(score=...)"
            )
        return scores

    def _measured(self, run: Trial, scores: Scores, is_fitted: bool) -> dict[Trial, Evaluation]:
        """The run with each of its rules, measured by the question's metrics alone."""
        assert scores.score is not None
        row, truth = run.rows[0], scores.truth
        plain = replace(evaluation_of(self._stored, row, "val", []), scores=scores)
        label = truth.label if self._uses_labels else None
        calibration = Calibration.fit(scores.score, label, truth.weight)
        chances: Chances = {}
        rules = own_threshold(scores, calibration)
        if is_fitted:
            rules, chances = self._fitted(row, plain, calibration)
        found = {}
        for rule in rules:
            ruled = rule.applied_to(scores, chances)
            results = Evaluation(ruled.counts, plain.train_counts, ruled)
            figures = {
                f"val_{each.name}": figure(each, results)
                for each in self._records
                if is_set_by_rules(each)
            }
            own = row | figures | {RULE: rule, "constant": ruled.counts.is_constant}
            needs_rows = any(each.needs_rows and each.test for each in self._records)
            found[Trial(run.study, [own], is_single_run=True)] = (
                results if needs_rows else replace(results, scores=None)
            )
        return found

    def _fitted(
        self, row: Row, val: Evaluation, calibration: Calibration
    ) -> tuple[list[Rule], Chances]:
        assert val.scores is not None
        vocabulary = val.counts.vocabulary
        groupings = self._goal.groupings(vocabulary)
        if not groupings:
            return threshold_rules(val.score, calibration), {}
        if (groups := sum(vocabulary.compared(each).sum() for each in groupings)) > MAX_GROUPS:
            raise InputError(
                f"decision rules take at most {MAX_GROUPS} groups, and there are {groups}; merge "
                "some with data.groups, set data.min_group_size, or use --no-adjust"
            )
        if self._question.by_group:
            chances, checksum = true_groups(val.scores.truth), None
        elif model := group_model_of(self._stored, row):
            chances, checksum = model.chances("val"), model.checksum
        else:
            self.notices.append(
                f"study {row['study']} has no table from which to guess its groups, so its rules "
                "move one threshold for everybody; --by-group gives each group its own"
            )
            return threshold_rules(val.score, calibration), {}
        return group_rules(val, calibration, chances, checksum, self._goal), chances

    def _with_all_figures(self, pair: Trial) -> Trial:
        row = with_rule(self._stored, pair.rows[0], pair.rows[0][RULE], self._question.records)
        return Trial(pair.study, [row], is_single_run=True)


def _goal_of(question: Question) -> Goal:
    records: dict[str, Metric] = question.records
    against, traded = (Aim(records[name], way) for name, way in question.objectives.items())
    limits = [
        (Aim(records[limit.metric], "min" if limit.operator == "<=" else "max"), limit.bound)
        for limit in question.limits
    ]
    return Goal(
        # A bag is right when its rows are, so the rows' expected accuracy stands in.
        against if can_be_fitted(against.metric) else Aim(DEFAULT_AGAINST[0], "max"),
        traded if can_be_fitted(traded.metric) else None,
        [(aim, bound) for aim, bound in limits if can_be_fitted(aim.metric)],
    )


def _distinct(pairs: Sequence[Trial], metrics: Sequence[str]) -> list[Trial]:
    """The first of the pairs that have the same figures on val."""
    first: dict[tuple[float | None, ...], Trial] = {}
    for pair in pairs:
        first.setdefault(tuple(pair.val.get(name) for name in metrics), pair)
    return list(first.values())
