"""Auditing a model on a table: from the options to the figures, verdicts and page."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtune import findings
from fairtune.auditing.changes import Groups, change_findings, changes_since
from fairtune.auditing.exported import Exported
from fairtune.auditing.result import Audit, LeftOut, write_page
from fairtune.auditing.sample import Sample, read_sample
from fairtune.auditing.settings import AS_IN_AN_AUDIT, audit_settings, stated_keys
from fairtune.auditing.verdicts import Verdict, Word, judge, read_limits
from fairtune.core.counts import UNGROUPED, UNKNOWN, Counts
from fairtune.core.errors import InputError, SettingError, quoted
from fairtune.core.scores import Scores
from fairtune.core.spelling import called_from_python, spelled, spelling
from fairtune.data.criteria import favourable_not_given
from fairtune.data.table.names import FRAME
from fairtune.findings import Finding, Severity
from fairtune.metrics import BUILT_IN, Catalog, Evaluation, Metric, Metrics
from fairtune.metrics.by_group import (
    BASE_RATE,
    RATES,
    GroupFigures,
    Intervals,
    favourable_rate,
    figures_by_group,
    figures_with_intervals,
)
from fairtune.metrics.catalog import DEFAULT_METRIC
from fairtune.metrics.small_groups import (
    FEW_ROWS,
    gap_set_by,
    groups_left_out,
    groups_under,
    smallest_in_the_way,
)
from fairtune.metrics.undefined import needs_favourable

_CONFIDENCE = 0.95
_GUESSING = 0.5
_SEEN = "audited-on-training-file"
_NOT_FOR_LACK_OF_ROWS = ("rows-not-independent", "rows-not-new", "scores-may-be-reversed")


def _warn(finding: Finding) -> None:
    if finding.severity != Severity.INFORMS:
        # The caller is above `audit` and its two decorators.
        warnings.warn(finding.message, stacklevel=5)


@called_from_python
@spelling(**AS_IN_AN_AUDIT)
def audit(
    table: str | Path | pd.DataFrame,
    *,
    sensitive: str | Sequence[str] = (),
    label: str | None = None,
    prediction: str | None = None,
    score: str | None = None,
    threshold: float | None = None,
    model: str | Path | None = None,
    positive: Any = None,
    favourable: Any = None,
    cluster: str | None = None,
    limits: str | Sequence[str] = (),
    confidence: float | None = None,
    set: Mapping[str, Any] | None = None,
    to: str | Path | None = None,
    notify: Callable[[Finding], None] = _warn,
) -> Audit:
    """Measure how fair a model's predictions are on a table, and judge limits on them.

    Args:
        table: A DataFrame or a table's file.
        sensitive: The protected column, or several.
        label: The column of true classes. Any of its cells may be blank.
        prediction: The column of predicted classes, spelt as the labels are.
        score: Or the column of scores for the positive class.
        threshold: The lowest score that is positive. By default 0.5, for probabilities.
        model: Or the folder that `export` wrote. Its data keys, certified limits and confidence
            are the defaults, and the result says what changed since.
        positive: The positive label, or a list, unless labels are yes/no, true/false or 1/0.
        favourable: The class that people want. Without it, `rate_ratio` is null and has no limit.
        cluster: The column of each row's person or household, or `"none"`.
        limits: Limits to judge, like `"rate_ratio>=0.8"`.
        confidence: Of each verdict. By default 0.95.
        set: Further keys of the table, like `{"data.min_group_size": 50}`.
        to: A folder to write `audit.html` into.
        notify: What to call with each finding. By default, warnings go to `warnings.warn`.

    Returns:
        The `metrics`, `intervals`, `groups`, `limits` and `findings`. `holds` says whether all
        limits do.

    Raises:
        InputError: For a fault in the table or an argument.

    Example::

        fairtune.audit(frame, label="y", sensitive="sex", score="p", limits=["rate_ratio>=0.8"])
    """
    _check_options(table, [prediction, score, model], threshold, confidence)
    if threshold is not None and score is None:
        raise SettingError("--threshold", f"it applies only to {spelled('--score')}")
    source = table if isinstance(table, pd.DataFrame) else Path(table).expanduser()
    exported = None if model is None else Exported(Path(model).expanduser())
    columns = {"sensitive": sensitive, "label": label, "prediction": prediction, "score": score}
    others = {"positive": positive, "favourable": favourable, "cluster": cluster}
    stated = stated_keys(columns | others, set or {})
    inherited = exported.defaults(stated) if exported else {}
    title = str(source) if isinstance(source, Path) else FRAME
    settings = audit_settings(title, inherited | stated)
    sample = read_sample(source, settings, threshold, exported, inherited)
    found = _judged(sample, exported, [limits] if isinstance(limits, str) else limits, confidence)
    if to is not None:
        found = replace(found, page=write_page(found, Path(to).expanduser()))
    for finding in found.findings:
        notify(finding)
    return found


def _check_options(
    table: object, outputs: Sequence[object], threshold: object, confidence: object
) -> None:
    prediction, score = spelled("--prediction"), spelled("--score")
    if not isinstance(table, str | Path | pd.DataFrame):
        raise InputError(f"expected a DataFrame or a path to audit, got {quoted(table)}")
    if sum(each is not None for each in outputs) != 1:
        raise InputError(
            f"say what to audit with one of {prediction}, {score} and {spelled('--model')}"
        )
    if not isinstance(model := outputs[-1], str | Path | None):
        raise SettingError(
            "--model",
            f"expected a folder that `fairtune export` wrote, got {quoted(model)}; put any other "
            f"model's output in a column, and name that with {score} or {prediction}",
        )
    if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise SettingError("--threshold", f"expected a number, got {quoted(threshold)}")
    if confidence is not None and not (
        isinstance(confidence, float) and 0.5 <= confidence <= 0.9999
    ):
        raise SettingError(
            "--confidence", f"expected 0.5 to 0.9999, like 0.95; got {quoted(confidence)}"
        )


def _judged(
    sample: Sample, model: Exported | None, texts: Sequence[str], confidence: float | None
) -> Audit:
    scores, truth = sample.scores, sample.scores.truth
    certificate = dict(model.certificate or {}) if model else {}
    confidence = confidence or certificate.get("confidence", _CONFIDENCE)
    limits, catalog = read_limits(
        texts or certificate.get("limits", ()), BUILT_IN.on(truth.vocabulary.attributes), not texts
    )
    limited = {text: catalog[limit.metric] for text, limit in limits.items()}
    spellings = sample.classes.spellings
    lacks_favourable = len(spellings) == 2 and sample.settings.favourable is None
    if lacks_favourable and (needing := list(filter(needs_favourable, limited.values()))):
        raise favourable_not_given(needing[0].name, spellings)
    metrics, intervals = figures_with_intervals(
        catalog.metrics, Evaluation(scores.counts, scores=scores)
    )
    guessed = [name for name in metrics if lacks_favourable and needs_favourable(catalog[name])]
    for name in (
        *guessed,
        *(each.metric for each in limits.values() if each.metric not in metrics),
    ):
        metrics[name] = intervals[name] = None
    groups = _groups(catalog, scores)
    of_predictions = list(_about_the_predictions(sample, metrics, intervals))
    suspects = sample.suspected_clusters if sample.fault else None
    judged = {
        text: _unless_in_doubt(
            judge(limits[text], each, scores, confidence, suspects),
            each,
            [*sample.findings, *(of_predictions if sample.settings.score else ())],
        )
        for text, each in limited.items()
    }
    reasons = {text: why for text, (_, why) in judged.items() if why}
    changes = changes_since(model, sample, metrics, intervals, groups) if model else None
    undecided = [text for text, why in reasons.items() if why.code not in _NOT_FOR_LACK_OF_ROWS]
    found = [
        # A fault in the rows stops their verdicts. Without limits there are none to stop.
        *(
            replace(each, severity=Severity.STOPS)
            if limits and (each == sample.fault or each.code == _SEEN)
            else each
            for each in sample.findings
        ),
        *of_predictions,
        *_about_small_groups(scores.counts, groups, limited, undecided),
        *([*change_findings(model, changes, groups), *model.warnings] if model and changes else []),
        *(findings.audit.limit_undecided(text, why) for text, why in reasons.items()),
        *([] if limits else [findings.audit.no_limit_given()]),
    ]
    is_known = len(spellings) == 2 and not lacks_favourable
    return Audit(
        table=Path(sample.settings.title).name,
        subject=_subject(sample, model),
        rows=len(truth),
        labelled_rows=int(np.sum(truth.label != UNKNOWN)),
        clusters=None if truth.cluster is None else int(truth.cluster.max()) + 1,
        weighted=truth.weight is not None,
        classes=list(spellings),
        favourable=spellings[truth.vocabulary.criteria.favourable] if is_known else None,
        confidence=confidence,
        limits=[Verdict(text, word) for text, (word, _) in judged.items()],
        reasons={text: why.message for text, why in reasons.items()},
        metrics=metrics,
        intervals=intervals,
        groups=groups,
        left_out=_left_out(scores.counts),
        certificate=certificate or None,
        changes=changes,
        findings=found,
        notices=[each.message for each in found],
        catalog=catalog,
        limited={text: limit.metric for text, limit in limits.items()},
    )


def _unless_in_doubt(
    judged: tuple[Word, Finding | None], metric: Metric, found: Sequence[Finding]
) -> tuple[Word, Finding | None]:
    """The verdict, unless what was found in the table may have made it wrong."""
    codes = {each.code for each in found}
    if _SEEN in codes and judged[0] != "broken":
        return "undecided", findings.audit.rows_not_new()
    if "worse-than-guessing" in codes and needs_favourable(metric):
        return "undecided", findings.audit.scores_may_be_reversed()
    return judged


def _left_out(counts: Counts) -> list[LeftOut]:
    """The groups that have rows and count in no gap."""
    vocabulary = counts.vocabulary
    sizes = {
        (by, name): int(own.sum())
        for by, names in vocabulary.groupings.items()
        for name, own in zip(names, vocabulary.by_group(by, counts.instances), strict=True)
    }
    return [LeftOut(*each, sizes[each]) for each in groups_left_out(vocabulary) if sizes[each]]


def _groups(catalog: Catalog, scores: Scores) -> dict[str, dict[str, GroupFigures]]:
    """By protected attribute, and by their combination under `intersect`, each group's figures."""
    vocabulary = scores.truth.vocabulary
    # Where people want the positive class, the selection rate is the favourable one.
    metrics = [] if vocabulary.criteria.favourable else [favourable_rate(vocabulary)]
    metrics += [BASE_RATE, *RATES.values(), *(m for m in catalog.metrics if not m.by_attribute)]
    return {
        grouping: {
            name: group
            for name, group in figures_by_group(metrics, scores.counts, grouping, scores).items()
            if UNGROUPED not in name and (group.rows or not group.left_out)
        }
        for grouping in vocabulary.groupings
    }


def _about_the_predictions(
    sample: Sample, metrics: Metrics, intervals: Intervals
) -> Iterator[Finding]:
    scores = sample.scores
    if scores.counts.is_constant:
        predicted = sample.classes.spellings[scores.predicted[0]]
        yield findings.audit.constant_predictions(predicted, sample.threshold)
    name = "balanced_accuracy" if scores.score is None else "auc"
    # Scores that are wrong on every pair have no interval.
    is_worse = ends[1] < _GUESSING if (ends := intervals.get(name)) else metrics.get(name) == 0
    if len(sample.classes.spellings) == 2 and is_worse:
        yield findings.audit.worse_than_guessing(name, sample.classes.spellings[1])


def _about_small_groups(
    counts: Counts, groups: Groups, limited: Mapping[str, Metric], undecided: Sequence[str]
) -> Iterator[Finding]:
    """Name the groups that gaps leave out, that set a gap, or that keep a limit undecided."""
    for by, own in groups.items():
        if left_out := [(name, each.rows) for name, each in own.items() if each.left_out]:
            yield findings.data.groups_under_min_size(by, left_out, None)
    for metric in {each.name: each for each in (DEFAULT_METRIC, *limited.values())}.values():
        small = groups_under(FEW_ROWS, [metric], counts)
        if finding := gap_set_by(small, metric, Evaluation(counts)):
            yield finding
    for limit in undecided:
        if smallest := smallest_in_the_way([limited[limit]], counts):
            yield findings.audit.small_group_in_the_way(limit, smallest)


def _subject(sample: Sample, model: Exported | None) -> str:
    if model:
        return f"the exported model {model.model_id}"
    if sample.threshold is None:
        return f"the predictions in {quoted(sample.settings.prediction)}"
    return f"the scores in {quoted(sample.settings.score)}, positive from {sample.threshold:g}"
