"""Auditing a model on a table: from the options to the figures, verdicts and page."""

import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtune.auditing.cautions import sample_notices, tiny_group_cautions
from fairtune.auditing.changes import change_notices, changes_since
from fairtune.auditing.exported import Exported
from fairtune.auditing.figures import figures_by_group, overall_figures
from fairtune.auditing.limits import read_limits
from fairtune.auditing.page import write_page
from fairtune.auditing.result import Audit
from fairtune.auditing.sample import Sample, read_sample
from fairtune.auditing.settings import KEYS, audit_settings, stated_keys
from fairtune.auditing.source import FRAME
from fairtune.auditing.verdicts import Verdict, judge
from fairtune.core.counts import UNKNOWN
from fairtune.core.errors import Caution, InputError, how_to_set, quoted
from fairtune.metrics import BUILT_IN
from fairtune.metrics.catalog import DEFAULT_METRIC

_CONFIDENCE = 0.95
_TRAINING_FILE = (
    "the model was trained and chosen on this very file, so its figures and verdicts here flatter "
    "it; audit rows that it has never seen"
)


def _warn_of_cautions(text: str) -> None:
    if isinstance(text, Caution):
        warnings.warn(text, stacklevel=3)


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
    cluster: str | None = None,
    limits: str | Sequence[str] = (),
    confidence: float | None = None,
    set: Mapping[str, Any] | None = None,
    to: str | Path | None = None,
    notify: Callable[[str], None] = _warn_of_cautions,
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
        cluster: The column of each row's person or household, or `"none"`.
        limits: Limits to judge, like `"rate_ratio>=0.8"`.
        confidence: Of each verdict. By default 0.95.
        set: Further keys of the table, like `{"data.min_group_size": 50}`.
        to: A folder to write `audit.html` into.
        notify: What to call with each notice. By default, warnings go to `warnings.warn`.

    Returns:
        The `metrics`, `intervals`, `groups` and `limits`. `holds` says whether all limits do.

    Raises:
        InputError: For a fault in the table or an argument.

    Example::

        fairtune.audit(frame, label="y", sensitive="sex", score="p", limits=["rate_ratio>=0.8"])
    """
    _check_options(table, [prediction, score, model], threshold, confidence)
    if threshold is not None and score is None:
        raise InputError("--threshold applies only to --score")
    source = table if isinstance(table, pd.DataFrame) else Path(table).expanduser()
    exported = None if model is None else Exported(Path(model).expanduser())
    columns = {"sensitive": sensitive, "label": label, "prediction": prediction, "score": score}
    stated = stated_keys(columns | {"positive": positive, "cluster": cluster}, set or {})
    inherited = exported.defaults(stated) if exported else {}
    with _advising():
        title = str(source) if isinstance(source, Path) else FRAME
        settings = audit_settings(title, inherited | stated)
        sample = read_sample(source, settings, threshold, exported, inherited)
    found = _judged(sample, exported, [limits] if isinstance(limits, str) else limits, confidence)
    if exported and isinstance(source, Path) and exported.was_trained_on(source):
        found.notices.append(Caution(_TRAINING_FILE))
    if to is not None:
        found = replace(found, page=write_page(found, Path(to).expanduser()))
    for text in found.notices:
        notify(text)
    return found


def _check_options(
    table: object, outputs: Sequence[object], threshold: object, confidence: object
) -> None:
    if not isinstance(table, str | Path | pd.DataFrame):
        raise InputError(f"expected a DataFrame or a path to audit, got {quoted(table)}")
    if sum(each is not None for each in outputs) != 1:
        raise InputError("say what to audit with one of --prediction, --score and --model")
    if not isinstance(model := outputs[-1], str | Path | None):
        raise InputError(
            f"--model: expected a folder that `fairtune export` wrote, got {quoted(model)}; put "
            "any other model's output in a column, and name that with --score or --prediction"
        )
    if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise InputError(f"--threshold: expected a number, got {quoted(threshold)}")
    if confidence is not None and not (
        isinstance(confidence, float) and 0.5 <= confidence <= 0.9999
    ):
        raise InputError(
            f"--confidence: expected 0.5 to 0.9999, like 0.95; got {quoted(confidence)}"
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
    metrics, intervals = overall_figures(catalog, scores)
    for limit in limits.values():
        metrics.setdefault(limit.metric)
        intervals.setdefault(limit.metric)
    groups = figures_by_group(catalog, scores)
    limited = {text: catalog[limit.metric] for text, limit in limits.items()}
    judged = {text: judge(limits[text], each, sample, confidence) for text, each in limited.items()}
    by_group = {text: each for text, each in limited.items() if each.by_attribute}
    gaps = {each.name: each for each in (DEFAULT_METRIC, *by_group.values())}
    undecided = {each: by_group[each] for each in by_group if judged[each][0] == "undecided"}
    notices = [
        *sample.notices,
        *sample_notices(sample, intervals, groups),
        *tiny_group_cautions(scores.counts, groups, gaps.values(), undecided),
    ]
    changes = changes_since(model, sample, metrics, intervals, groups) if model else None
    if model and changes:
        notices += change_notices(model, changes, groups)
    if not limits:
        notices.append("no limit is given, so nothing is judged; add one like --limit 'rd<=0.05'")
    is_binary = len(sample.spellings) == 2
    return Audit(
        table=Path(sample.settings.title).name,
        subject=_subject(sample, model),
        rows=len(truth),
        labelled_rows=int(np.sum(truth.label != UNKNOWN)),
        clusters=None if truth.cluster is None else int(truth.cluster.max()) + 1,
        weighted=truth.weight is not None,
        classes=list(sample.spellings),
        favourable=sample.spellings[truth.vocabulary.criteria.favourable] if is_binary else None,
        confidence=confidence,
        limits=[Verdict(limit, word) for limit, (word, _) in judged.items()],
        reasons={limit: _advised(why) for limit, (_, why) in judged.items() if why},
        metrics=metrics,
        intervals=intervals,
        groups=groups,
        certificate=certificate or None,
        changes=changes,
        notices=[
            Caution(_advised(each)) if isinstance(each, Caution) else each for each in notices
        ],
        catalog=catalog,
        limited={text: limit.metric for text, limit in limits.items()},
    )


def _subject(sample: Sample, model: Exported | None) -> str:
    if model:
        return f"the exported model {model.model_id}"
    if sample.threshold is None:
        return f"the predictions in {quoted(sample.settings.prediction)}"
    return f"the scores in {quoted(sample.settings.score)}, positive from {sample.threshold:g}"


def _advised(text: str) -> str:
    """Reword advice that names a sweep file's keys, since there is no such file here."""
    text = re.sub(r" data\.(label|sensitive|score|prediction|cluster)\b", r" --\1", text)
    if not text.startswith("--set"):
        text += how_to_set(text, KEYS)
    return text.replace("; in val, the largest", "; the largest")


@contextmanager
def _advising() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(_advised(str(error))) from None
