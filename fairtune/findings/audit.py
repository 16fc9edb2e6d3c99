"""The findings about an audit of a model's predictions."""

from fairtune.core.errors import quoted
from fairtune.core.spelling import spelled
from fairtune.findings.data import Names, listed
from fairtune.findings.record import Finding, informs, warns
from fairtune.findings.selection import Group, small_group_remedy

# The rows and their predictions.


@informs
def model_label_absent(column: str) -> str:
    return (
        f"the table lacks the model's label column {quoted(column)}, so the metrics that need "
        f"labels are null; {spelled('data.label')} names another"
    )


@warns
def model_weight_absent(column: str) -> str:
    return (
        f"the table lacks the model's weight column {quoted(column)}, so all rows weigh the same, "
        f"unlike in its sweep; {spelled('data.weight')} names another"
    )


@warns
def model_cluster_absent(column: str) -> str:
    return (
        f"the model's rows came in clusters by {quoted(column)}, which the table lacks, so "
        "intervals may be too narrow and no limit can be shown to hold. Name the column of each "
        f"person or household with {spelled('data.cluster')}, or give "
        f"{spelled('data.cluster', 'none')} if every row was sampled on its own"
    )


@informs
def no_row_labelled() -> str:
    return "no row has a label, so the metrics that need one are null"


@warns
def constant_predictions(predicted: str, threshold: float | None) -> str:
    at = "" if threshold is None else f" at the threshold {threshold:g}"
    return (
        f"every row is predicted {quoted(predicted)}{at}, so there is no gap in predictions "
        "whatever the groups"
    )


@warns
def worse_than_guessing(metric: str, positive: str) -> str:
    return (
        f"the {metric} is below guessing, as if the model meant the other class; here a positive "
        f"prediction, or a high score, means {quoted(positive)} ({spelled('data.positive')})"
    )


# Limits.


@informs
def no_limit_given() -> str:
    example = spelled("--limit", "'rd<=0.05'")
    return f"no limit is given, so nothing is judged; add one like {example}"


@informs
def limit_undecided(limit: str, reason: Finding) -> str:
    return f"the limit {limit} is undecided: {reason}"


@warns
def small_group_in_the_way(limit: str, group: Group) -> str:
    rows, attribute, name = group
    return (
        f"the group {quoted(name)} of {attribute} has only {rows:,} of the rows, which may keep "
        f"{limit} undecided; {small_group_remedy()}"
    )


# The reasons for which a limit is undecided.


@informs
def too_close_to_limit(is_within: bool) -> str:
    side = "within" if is_within else "beyond"
    return f"the figure is {side} the limit, but by too little for this many rows"


@informs
def rows_not_independent() -> str:
    return "rows may repeat a person or household, or be copies of each other"


@informs
def rows_not_new() -> str:
    return "the table holds rows that the model was trained or chosen on"


@informs
def scores_may_be_reversed() -> str:
    return (
        "high scores go with the negative class, so it isn't known who is selected. Name the class "
        f"that they stand for in {spelled('data.positive')}, or give the decisions themselves in "
        f"{spelled('--prediction')}"
    )


@informs
def metric_unavailable(metric: str) -> str:
    return (
        f"{metric} can't be computed here; name a metric of yours by its file in "
        f"{spelled('--limit')}"
    )


@informs
def metric_needs(metric: str, need: str) -> str:
    """`need` is one of a `Metric`'s."""
    return f"{metric} needs " + {
        "labels": f"labels, and no row has one; give {spelled('data.label')}",
        "scores": f"scores; give {spelled('--score')} in place of {spelled('--prediction')}",
        "costs": spelled("data.costs", "{false_positive: 5, false_negative: 1}") + ", or the like",
        "train": "the training data",
    }[need]  # fmt: skip


@informs
def metric_undefined(metric: str, cause: str) -> str:
    return f"{metric} is undefined: {cause}"


@informs
def too_few_for_an_interval(metric: str, rows: int) -> str:
    return f"a verdict on {metric} needs {rows} rows of each class"


@informs
def metric_untested(metric: str, cause: str) -> str:
    return cause or f"{metric} has no test, and no interval here"


# An exported model.


@warns
def audited_on_training_file() -> str:
    return (
        "the table holds rows that the model was trained or chosen on, so its figures flatter it "
        "and no limit can be shown to hold; audit only rows that it has never seen"
    )


@informs
def training_rows_unknown() -> str:
    return (
        "the model was exported without a sketch of its training rows, so the table is taken to "
        "hold none; export it again, with its data at hand, to have that checked"
    )


@informs
def no_baseline() -> str:
    return (
        "the model was exported without its figures on test, so only its inputs are compared; "
        "export it again to compare figures too"
    )


@informs
def other_attributes(then: Names, now: Names) -> str:
    return (
        f"the model was measured by {listed(then)}, and this audit is by {listed(now)}; its limits "
        "are judged by these"
    )


@warns
def groups_gone(attribute: str, groups: Names) -> str:
    return f"no row has {attribute} {listed(groups)}, which the model's data had"


@warns
def groups_new(attribute: str, groups: Names) -> str:
    return f"the model was never measured on {attribute} {listed(groups)}"


@warns
def inputs_shifted(columns: Names) -> str:
    return (
        "these inputs have shifted since training, so the model's card and certificate may not "
        f"apply: {listed(columns)}"
    )
