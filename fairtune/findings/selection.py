"""The findings about a choice among a sweep's runs, its certificate, and a comparison."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairtune.core.errors import quoted
from fairtune.core.spelling import spelled, spelled_each
from fairtune.core.text import counted, figure, percent
from fairtune.findings.record import Finding, informs, stops, warns

Group = tuple[int, str, str]
"""A group's number of rows, its attribute and its name."""

_SAME_SPLITS = "have the trainer split its data the same way for every seed and setting"
_GROUPS_NAMED, _LEFT_OUT_NAMED = 8, 12


# The question.


@informs
def no_instance_labels(usual: str, against: str) -> str:
    return (
        f"no val instance has a label of its own, so {usual} is null and the front is on {against}"
    )


@stops
def favourable_unknown(metric: str, classes: Sequence[str] | None) -> str:
    choices = f": {' or '.join(map(quoted, classes))}" if classes else ""
    return (
        f"{metric} compares how often groups get the favourable outcome, and the sweep doesn't say "
        f"which that is. Add {spelled('--favourable', 'VALUE')}, with the class that people want"
        + choices
    )


@warns
def favourable_assumed(metric: str, positive: str) -> str:
    return (
        f"this sweep's {metric} is of the positive class, {quoted(positive)}, and nothing says "
        f"that people want that. {spelled('--favourable', 'VALUE')} says which class they want, "
        "and is needed for a new certificate"
    )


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
    return f"comparisons of groups leave out those that are unknown or too small: {_named(groups)}"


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


@stops
def worse_than_constant(
    metric: str, own: float | None, predicts: str, constant: float | None
) -> str:
    return (
        f"no model within the limits is of any use: on val the best has {metric} {figure(own)}, "
        f"which is clearly worse than always predicting {predicts}, with {figure(constant)}. "
        f"Loosen the limits, check {spelled('--favourable')}, or choose by a metric that values "
        f"the rare class, as with {spelled('--against', 'f1')}"
    )


@stops
def model_misses_limits(model_id: str, limits: list[str]) -> str:
    return (
        f"model {model_id} can't be certified: on val it doesn't meet the sweep's limits, "
        f"{' and '.join(limits)}, or is no better than a constant"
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


@stops
def rule_left_out(run_id: str, certified: str | None) -> str:
    model = (
        f"its certified model, {certified}" if certified else "the model_id that `pareto` prints"
    )
    return (
        f"the models of run {run_id} have decision rules, and this id names none. Give "
        f"{spelled('--run')} {model}, or add {spelled('--no-adjust')} to take the bare run"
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
def row_ids_missing() -> str:
    return (
        "nothing can be certified: the trainer gave no row ids, so it can't be checked that "
        "audit's rows are apart from the others, and the same for every seed. Have it return "
        f"Predictions(row=...), and sweep again with {spelled('--name')}"
    )


@stops
def limit_has_no_test(limit: str, reason: str) -> str:
    return f"{limit} can't be certified: {reason}"


@stops
def only_combinations_tested() -> str:
    return "it tested the combinations of the attributes, and not each attribute; certify it anew"


@stops
def other_class_tested() -> str:
    return "it took the other class for the favourable one; certify it anew"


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
def audit_too_small(audit_size: int, needed: int | None, power: float, small: Group | None) -> str:
    return (
        f"{audit_size:,} audit rows are too few for so tight a limit, so they weren't used; "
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
    limits: list[str], favourable: str | None, confidence: float, audit_size: int
) -> str:
    """What a certificate promises, and on what rows."""
    outcome = f" for the favourable outcome {quoted(favourable)}" if favourable else ""
    return (
        f"{' and '.join(limits)} holds with {percent(confidence)} confidence{outcome}, by a test "
        f"on {audit_size:,} audit rows"
    )


def not_covered(
    left_out: Sequence[tuple[str, str]],
    attributes: Sequence[str],
    dropped: bool,
    unlabelled: bool,
    is_unchecked: bool,
) -> str | None:
    """Whom a certificate doesn't cover. `attributes` are those that it takes one at a time."""
    whom = [_named(left_out)] if left_out else []
    whom += ["the people outside the chosen groups"] if dropped else []
    whom += ["the people without a label"] if unlabelled else []
    whom += [f"combinations of {' and '.join(attributes)}"] if len(attributes) > 1 else []
    buts = [f"it doesn't cover {', nor '.join(whom)}"] if whom else []
    buts += ["it can't be checked that its audit rows were apart"] if is_unchecked else []
    return ", and ".join(buts) or None


@warns
def certificate_void(day: str, run_id: str, reason: Finding) -> str:
    return f"the certificate of {day} for run {run_id} is void: {reason}"


@informs
def certificate_not_shown(run_id: str, limits: list[str]) -> str:
    return (
        f"the last certificate, of run {run_id} for {' and '.join(limits)}, isn't shown: to see "
        "it, give report the options that it was made with"
    )


@stops
def splits_unchecked(reason: str) -> str:
    return (
        "nothing can be certified until it is checked that no people or images repeat across "
        f"splits, and the data can't be read again: {reason}. Put it back where the sweep read it"
    )


@informs
def weighted_test() -> str:
    return (
        "with sample weights a certificate is approximate, as it goes by the rows' effective size"
    )


@stops
def weights_too_uneven(val: float, audit: float) -> str:
    return (
        "nothing can be certified: val has rare, heavy rows that audit lacks (design effects of "
        f"{val:.1f} and {audit:.1f}), and no test can allow for rows that it doesn't see. Cap the "
        f"largest weights, or give audit more rows with {spelled('data.split')}"
    )


@informs
def earlier_attempts(attempts: int, level: float) -> str:
    return (
        f"this table has had {counted(attempts, 'other attempt')} at a certificate. The confidence "
        f"allows for those, so this one's test is stricter, at a level of {level:.2g}. `pareto` "
        f"without {spelled('--confidence')} tries limits for free"
    )


@stops
def certification_not_logged(reason: str | None) -> str:
    return (
        "there is no certificate, since the attempt can't be logged with the results "
        f"({reason}); copy the results to a folder that you can write to"
    )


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


def _named(groups: Sequence[tuple[str, str]]) -> str:
    named = ", ".join(f"{attribute} {quoted(name)}" for attribute, name in groups[:_LEFT_OUT_NAMED])
    more = f" and {len(groups) - _LEFT_OUT_NAMED} more" if len(groups) > _LEFT_OUT_NAMED else ""
    return named + more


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
