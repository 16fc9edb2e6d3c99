"""The findings about a choice among a sweep's runs, its certificate, and a comparison."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairtune.core.errors import quoted
from fairtune.core.spelling import spelled, spelled_each
from fairtune.core.text import counted, percent
from fairtune.findings.record import Finding, informs, stops, warns

Group = tuple[int, str, str]
"""A group's number of rows, its attribute and its name."""

NO_ROW_IDS = (
    "the trainer gave no row ids, so it wasn't checked that audit's rows are apart from the "
    "others, and the same for every seed; Predictions(row=...) lets fairtune check"
)
_SAME_SPLITS = "have the trainer split its data the same way for every seed and setting"
_WEIGHTED_TEST = (
    "with sample weights a certificate is approximate, and can't allow for rare, heavy rows that "
    "the audit data lacks"
)
_GROUPS_NAMED, _LEFT_OUT_NAMED = 8, 12


# The question.


@informs
def no_instance_labels(usual: str, against: str) -> str:
    return (
        f"no val instance has a label of its own, so {usual} is null and the front is on {against}"
    )


@warns
def bound_reversed(metric: str, higher_is_better: bool) -> str:
    given, meant = ("--max", "--min") if higher_is_better else ("--min", "--max")
    return (
        f"{'higher' if higher_is_better else 'lower'} is better in {metric}, so {spelled(given)} "
        f"rules out the best models; did you mean {spelled(meant)}?"
    )


@warns
def limit_reversed(limit: str, meant: str) -> str:
    return f"{limit} rules out the fairest models; did you mean {meant}?"


@informs
def own_number_hides_metric(name: str, studies: list[str]) -> str:
    return (
        f"{name} is a trainer's own number here, and so not the metric of that name in "
        f"{', '.join(studies)}; ask about that with {spelled('--study')}"
    )


def why_no_rules(classes: int, own_number: str | None, unmoved: str | None) -> str:
    """Why decision rules can't answer a question."""
    if classes > 2:
        return f"decision rules need two classes, and the data has {classes}"
    if own_number:
        return f"the trainer reports {own_number} itself, so it isn't known under a decision rule"
    return f"no decision rule changes {unmoved}, so none is best in it"


@informs
def rules_not_fitted(classes: int, own_number: str | None, unmoved: str | None) -> str:
    why = why_no_rules(classes, own_number, unmoved)
    return f"{why}; the runs are compared as they predict by themselves"


@informs
def groups_not_guessed(study: str) -> str:
    return (
        f"study {study} has no table from which to guess its groups, so its rules move one "
        f"threshold for everybody; {spelled('--by-group')} gives each group its own"
    )


# The trials.


@warns
def sweep_unfinished(runs_left: int) -> str:
    return f"the sweep is unfinished, with {counted(runs_left, 'run')} to go, so this may change"


@informs
def trials_stopped(trials: int, of: int) -> str:
    return f"left out {trials} of {of} trials: stopped early"


@informs
def trials_incomplete(trials: int, of: int) -> str:
    return f"left out {trials} of {of} trials: a seed failed or has yet to run"


@informs
def objective_undefined(trials: int, of: int, objectives: list[str]) -> str:
    return f"left out {trials} of {of} trials: {' or '.join(objectives)} is undefined"


@informs
def limit_undefined(trials: int, of: int, metric: str) -> str:
    return f"left out {trials} of {of} trials: {metric} is undefined, so they can't meet its limit"


@informs
def groups_left_out(groups: Sequence[tuple[str, str]]) -> str:
    named = ", ".join(f"{attribute} {quoted(name)}" for attribute, name in groups[:_LEFT_OUT_NAMED])
    more = f" and {len(groups) - _LEFT_OUT_NAMED} more" if len(groups) > _LEFT_OUT_NAMED else ""
    return f"comparisons of groups leave out those with too few rows in val: {named}{more}"


@informs
def intervals_ignore_bags() -> str:
    return "rows in one bag aren't independent, so the intervals may be too narrow"


@informs
def seeds_scored_unevenly() -> str:
    return "a trial's seeds were scored on different rows, so they don't compare"


# No choice.


@stops
def several_data_sets(sets: int, first: Mapping[str, Any]) -> str:
    example = spelled_each("--where", first)
    return (
        f"the trials were scored on {sets} different sets of val and test data, so a choice needs "
        f"one of them, such as {example or spelled('--study', 'NAME')}"
    )


@stops
def only_references() -> str:
    return "every selected study is a reference, and a reference is never chosen"


@stops
def limits_not_met(limits: list[str], predicts: str, constant_accuracy: float | None) -> str:
    return (
        f"no model meets {' and '.join(limits)} on val, leaving aside references, constant "
        "predictors, models that one of those beats, and models that need the bias as an input"
        + _rare_labels(predicts, constant_accuracy)
    )


# The model.


@warns
def limit_broken_on_val(limit: str, value: float) -> str:
    return f"the model breaks {limit}, with {value:.3f} on val"


@warns
def limit_broken_on_test(limit: str, value: float) -> str:
    return (
        f"the model meets {limit} on val, but clearly breaks it on test, with {value:.3f}; "
        f"{spelled('--confidence')} chooses one that holds on new data"
    )


@warns
def near_constant(predicts: str, constant_accuracy: float | None) -> str:
    return (
        f"on val the model is not clearly better than always predicting {predicts}"
        + _rare_labels(predicts, constant_accuracy)
    )


@warns
def one_sided(rare: str, predicted: int, rows: int, true_share: float | None) -> str:
    truly = (
        "" if true_share is None else f", though {true_share:.1%} of those with a label are that"
    )
    return (
        f"the model predicts {rare} for only {predicted:,} of {rows:,} test rows{truly}; "
        "a model that hardly decides is fair and useless"
    )


@warns
def rule_fitted_to_small_groups(groups: Sequence[Group], is_certified: bool) -> str:
    risk = "" if is_certified else ", and the limit is unlikely to hold for them on new data"
    return (
        f"the decision rule is fitted to groups with few rows in val: {_listed(groups)}. "
        f"That costs accuracy{risk}; {small_group_remedy()}"
    )


@warns
def rule_left_out(run_id: str) -> str:
    return (
        f"run {run_id} is taken without a decision rule, so it needn't meet any limit; "
        f"{spelled('--run')} also takes the model_id that `fairtune pareto` prints"
    )


@warns
def retrained_differs(was_certified: bool) -> str:
    return (
        "trained again, the model doesn't give the recorded counts, as rounding differs between "
        "machines; its card has its own figures"
        + (", and the certificate doesn't cover it" if was_certified else "")
    )


@informs
def model_not_verified(reason: str) -> str:
    return f"the model isn't tried on val, since {reason}"


@informs
def plot_not_written(path: str, reason: str | None) -> str:
    return f"no plot: {path} can't be written ({reason}); name another with {spelled('--plot')}"


@informs
def plot_cut_short(sets: int) -> str:
    return f"the plot shows the first {sets} sets of data; pick others with {spelled('--where')}"


@informs
def no_answer(reason: str) -> str:
    return f"the runs are stored, but no model is chosen: {reason}"


@informs
def study_not_drawn(study: str, reason: str) -> str:
    return f"skipped study {study}: {reason}"


@informs
def grid_cut_short(runs: int) -> str:
    others = f"{spelled('--study')} or {spelled('--run')}"
    return f"the grid shows the first {runs} runs; pick others with {others}"


@informs
def rules_not_saved(reason: str | None) -> str:
    return (
        f"the decision rules can't be saved with the results ({reason}), so `export --run` won't "
        "know these model ids; give export the same limits instead"
    )


# What rules a certificate out.


@stops
def not_certifiable(fault: Finding) -> str:
    return f"nothing can be certified: {fault}"


@stops
def splits_vary_by_seed() -> str:
    return (
        "nothing can be certified: a trial's seeds were scored on different rows, so one run's "
        f"audit rows may be another's val rows; {_SAME_SPLITS}"
    )


@stops
def splits_vary_by_run() -> str:
    return (
        "nothing can be certified: by their ids, the runs were scored on different rows, so one "
        f"run's audit rows may be another's val rows; {_SAME_SPLITS}, or certify one study with "
        f"{spelled('--study')}"
    )


@stops
def no_audit_split(study: str) -> str:
    return (
        f"the runs of study {study} have no audit counts, so they can't be certified; their "
        "trainer must return an `audit` split"
    )


@stops
def audit_is_test() -> str:
    return (
        "nothing can be certified: the trainer's counts for audit are those for test; give audit "
        f"rows that nothing else uses, and sweep again with {spelled('--name')}"
    )


@stops
def bags_not_recorded(study: str) -> str:
    return (
        f"nothing can be certified: the rows of study {study} come in real bags, so they aren't "
        "independent, and these results are too old to say which rows share one; sweep again with "
        f"{spelled('--name')}"
    )


@stops
def clusters_not_kept(reason: str) -> str:
    return f"nothing can be certified: {reason}"


@stops
def test_ignores_design(limit: str, reason: str) -> str:
    return f"{limit} can't be certified: {reason}"


@stops
def not_certified(limits: list[str], confidence: float, reason: Finding) -> str:
    return (
        f"no model can be certified for {' and '.join(limits)} with {percent(confidence)} "
        f"confidence: {reason}"
    )


@stops
def test_impossible(reason: str, small: Group | None) -> str:
    return reason + in_the_way(small)


@stops
def audit_cell_empty(audit_size: int, small: Group | None) -> str:
    return (
        f"the {audit_size:,} audit rows leave a group or class empty that the limits need; "
        f"add audit rows of every group and class{in_the_way(small)}"
    )


@stops
def audit_test_failed(
    audit_size: int, needed: int | None, power: float, small: Group | None
) -> str:
    return (
        f"the safest candidate left failed the test on {audit_size:,} audit rows; "
        f"{_outlook(audit_size, needed, power)}{in_the_way(small)}"
    )


@stops
def certificate_contradicted(limit: str, value: float, confidence: float) -> str:
    return (
        f"the model that passed on audit with {percent(confidence)} confidence clearly breaks "
        f"{limit} on test, with {value:.3f}, so it gets no certificate. Either audit was unlucky, "
        "or test's rows differ from audit's, as later rows may; certify on rows like those that "
        "the model will meet"
    )


@stops
def trained_again_since() -> str:
    return "the run has been trained again since; certify it anew"


@stops
def model_lost(reason: str) -> str:
    return reason


# Beside a certificate.


def certificate_words(
    limits: list[str], confidence: float, audit_size: int, passed: int, candidates: int
) -> str:
    """What a certificate promises, and on what evidence."""
    return (
        f"{' and '.join(limits)} holds with {percent(confidence)} confidence, by a test on "
        f"{audit_size:,} audit rows that {passed} of {counted(candidates, 'candidate')} passed"
    )


@warns
def certificate_void(day: str, run_id: str, reason: Finding) -> str:
    return f"the certificate of {day} for run {run_id} is void: {reason}"


@informs
def certificate_not_shown(run_id: str, limits: list[str]) -> str:
    return (
        f"the last certificate, of run {run_id} for {' and '.join(limits)}, isn't shown: to see "
        "it, give report the options that it was made with"
    )


@warns
def row_order_varies() -> str:
    return (
        "the trainer's labels and groups come in another order from run to run. If it splits its "
        f"data anew, the certificate is void: {_SAME_SPLITS}"
    )


@warns
def splits_unchecked(reason: str) -> str:
    return (
        "it wasn't checked whether people or images repeat across splits, which would void the "
        f"certificate, since the data can't be read again: {reason}"
    )


@informs
def weighted_test() -> str:
    return _WEIGHTED_TEST


@warns
def heavy_rows_missed() -> str:
    return f"{_WEIGHTED_TEST}. Val has such rows, so the certificate may be wrong"


@informs
def audit_data_reused(others: Sequence[tuple[list[str], float, str | None]], risk: float) -> str:
    """`others` are limits and a confidence, with what differs where those are the same."""
    how = {None: "", "test": " by another test", "candidates": " with other candidates"}
    asked = dict.fromkeys(
        f"{' and '.join(limits)} at {percent(confidence)}{how[difference]}"
        for limits, confidence, difference in others
    )
    return (
        f"this certification spends the same audit data as others did ({', '.join(asked)}). The "
        f"chance that one of them is wrong is up to {percent(risk)}, and limits chosen after "
        "seeing a verdict need fresh audit data"
    )


@informs
def certification_not_logged(reason: str | None) -> str:
    return f"this certification can't be logged with the results: {reason}"


@warns
def certificate_costly(
    metric: str,
    certified: float,
    constant: float,
    predicts: str,
    uncertified: float,
    audit_size: int,
    needed: int | None,
    power: float,
    small: Group | None,
) -> str:
    return (
        f"the certified model is of little use: on val its {metric} is {certified:.3f}, against "
        f"{constant:.3f} for always predicting {predicts} and {uncertified:.3f} for the choice "
        f"without a certificate. Audit has {audit_size:,} rows; for a model with most of that "
        f"gain, {_outlook(audit_size, needed, power)}{in_the_way(small)}"
    )


# Comparisons.


@warns
def one_seed(studies: list[str]) -> str:
    return (
        f"with one seed ({', '.join(studies)}), a difference is between the trained models, and "
        f"another seed may undo it; sweep with {spelled('--seeds', '3')} to compare the methods"
    )


@informs
def nothing_to_compare(is_by_seed: bool) -> str:
    lack = "it has no model that can be chosen on val, within the limits"
    return f"{lack}, for one seed or more" if is_by_seed else lack


@warns
def limit_missed_on_test(limit: str) -> str:
    return f"its choice doesn't keep {limit} on test"


@informs
def no_interval(metric: str, reason: str) -> str:
    return f"{metric} has no interval, since {reason}"


# Words that several findings share.


def small_group_remedy() -> str:
    """What to do about groups with few rows."""
    return (
        f"{spelled('data.groups')} merges small groups, and {spelled('data.min_group_size')} "
        "leaves them out"
    )


def in_the_way(small: Group | None) -> str:
    """A further sentence that names a group small enough to block a certificate, if any is."""
    if small is None:
        return ""
    rows, attribute, name = small
    return (
        f". The group {quoted(name)} of {attribute} has only {rows:,} of val's rows; "
        + small_group_remedy()
    )


def _listed(groups: Sequence[Group]) -> str:
    named = [f"{attribute} {name} ({rows})" for rows, attribute, name in groups[:_GROUPS_NAMED]]
    return ", ".join(named) + (" and more" if len(groups) > len(named) else "")


def _outlook(audit_size: int, needed: int | None, power: float) -> str:
    if needed is None:
        return "more audit rows are unlikely to help, so search for fairer models"
    if needed <= audit_size:
        return (
            "going by val that many should do, so either val flatters it or audit was unlucky, "
            "and only fresh audit rows can tell"
        )
    return f"it would take about {needed:,} audit rows for a chance of {power:.0%} to pass"


def _rare_labels(predicts: str, accuracy: float | None) -> str:
    if accuracy is None:
        return ""
    return (
        f". Always predicting {predicts} is right for {accuracy:.0%} of val, so accuracy says "
        f"little; try {spelled('--against', 'f1')}, or sweep with `costs`"
    )
