"""What has changed since a model was exported: its figures, its groups and its inputs."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from fairtune import findings
from fairtune.auditing.exported import Exported
from fairtune.auditing.sample import Sample
from fairtune.core.counts import UNGROUPED, Array, Rates
from fairtune.core.errors import quoted
from fairtune.data.encoded_columns import column_headers
from fairtune.data.encoding import MAX_CATEGORIES, MISSING
from fairtune.data.table.columns.cells import NO, YES, value_keys
from fairtune.data.table.columns.table import RawTable
from fairtune.findings import Finding
from fairtune.findings.data import listed
from fairtune.metrics import BUILT_IN, Interval, Metrics
from fairtune.metrics.by_group import GroupFigures, Intervals
from fairtune.metrics.rates import wilson
from fairtune.metrics.undefined import needs_favourable
from fairtune.model.baseline import Baseline, Figure, GroupBaseline

Groups = Mapping[str, Mapping[str, GroupFigures]]

_Z = 1.96
"""The reach of a 95% interval, in standard errors."""
_MEAN_SHIFT = 0.25
"""In training's standard deviations."""
_SHARE_SHIFT = 0.1
_CHANCE = 4
"""The standard errors that a shift must reach too, so that a small table shows none by luck."""


@dataclass(frozen=True)
class Shift:
    """One way in which an input differs from training."""

    column: str
    kind: Literal["mean", "blank", "categories", "unseen"]
    then: float
    now: float
    """A mean, or else the share of rows: blank, unseen, or of the category that moved most."""
    words: str


@dataclass(frozen=True)
class Change:
    """A figure on the model's test rows, and on the audited table."""

    then: float
    now: float
    then_interval: Interval | None
    now_interval: Interval | None
    changed: bool | None
    """Whether the two intervals lie apart. None where one is lacking."""

    @classmethod
    def of(cls, then: Figure, now: Figure) -> "Change":
        old, new = then.interval, now.interval
        are_apart = bool(old[1] < new[0] or new[1] < old[0]) if old and new else None
        return cls(then.value, now.value, old, new, are_apart)


@dataclass(frozen=True)
class Changes:
    """An exported model then and now."""

    rows_then: int | None
    metrics: dict[str, Change]
    groups: dict[str, dict[str, dict[str, Change]]]
    """By attribute and group: its `share` of the rows, and its rates."""
    inputs: list[Shift]


def changes_since(
    model: Exported, sample: Sample, metrics: Metrics, intervals: Intervals, groups: Groups
) -> Changes:
    """Set the audit's figures beside the model's own, as far as both are known."""
    blank = model.baseline.blank if model.baseline else {}
    about, inputs = model.file.about["preprocessing"], []
    if sample.features is not None:
        inputs = list(_shifted_inputs(sample.table, sample.features, about, blank))
    if not (baseline := model.baseline):
        return Changes(None, {}, {}, inputs)
    same = _same_groupings(model, baseline, groups)
    names = _comparable_names(baseline, same, list(groups), metrics)
    # Without a favourable class, a model's ratios were stored for the positive one.
    wanted = sample.classes.code_of(model.favourable) if model.favourable else 1
    if wanted != sample.scores.truth.vocabulary.criteria.favourable:
        names = {name: old for name, old in names.items() if not needs_favourable(BUILT_IN[name])}
    return Changes(
        baseline.rows,
        {
            name: Change.of(baseline.metrics[old], Figure(value, intervals[name]))
            for name, old in names.items()
            if old in baseline.metrics and (value := metrics[name]) is not None
        },
        {by: _of_groups(baseline, old, groups[by], sample) for by, old in same.items()},
        inputs,
    )


def change_findings(model: Exported, changes: Changes, groups: Groups) -> Iterator[Finding]:
    """Sum up what changed, and say what couldn't be compared."""
    if model.baseline is None:
        yield findings.audit.no_baseline()
    elif not len(groups) == len(changes.groups) == len(model.baseline.groups):
        yield findings.audit.other_attributes(list(model.baseline.groups), list(groups))
    for by, own in changes.groups.items():
        if gone := [name for name, each in own.items() if not each["share"].now]:
            yield findings.audit.groups_gone(by, gone)
        if new := [name for name, each in own.items() if not each["share"].then]:
            yield findings.audit.groups_new(by, new)
    if moved := dict.fromkeys(each.column for each in changes.inputs if each.kind != "unseen"):
        yield findings.audit.inputs_shifted(list(moved))


def _same_groupings(model: Exported, baseline: Baseline, groups: Groups) -> dict[str, str]:
    """By the audit's name of a grouping, the model's."""
    names = {by: model.attribute_names.get(by, by) for by in groups}
    return {by: old for by, old in names.items() if old in baseline.groups}


def _comparable_names(
    baseline: Baseline, same: Mapping[str, str], groupings: list[str], metrics: Metrics
) -> dict[str, str]:
    """By the name of a figure now, its name then. `rd` may have been `rd_sex`, or the reverse."""
    catalog, names = BUILT_IN.on(groupings), {}
    are_alike = len(groupings) == len(same) == len(baseline.groups)
    for name in metrics:
        metric = catalog[name]
        by = metric.attribute or (groupings[0] if len(groupings) == 1 else None)
        if are_alike or not metric.by_attribute:
            names[name] = name
        elif by and by in same:
            suffix = metric.separator + same[by] if len(baseline.groups) > 1 else ""
            names[name] = metric.plain_name + suffix
    return names


def _of_groups(
    baseline: Baseline, by: str, now: Mapping[str, GroupFigures], sample: Sample
) -> dict[str, dict[str, Change]]:
    known = baseline.groups[by].items()
    then = {_key(name): (name, old) for name, old in known if old.rows and UNGROUPED not in name}
    found, rows = {}, len(sample.scores.truth)
    for name, group in now.items():
        _, old = then.pop(_key(name), (name, GroupBaseline(rows=0, rates={})))
        share = Change.of(_share_of(old.rows, baseline.rows), _share_of(group.rows, rows))
        found[name] = {"share": share} | {
            rate: Change.of(figure, Figure(value, group.intervals[rate]))
            for rate, figure in old.rates.items()
            if (value := group.metrics.get(rate)) is not None
        }
    for name, old in then.values():
        found[name] = {"share": Change.of(_share_of(old.rows, baseline.rows), _share_of(0, rows))}
    return found


def _key(group: str) -> str:
    """The same for two spellings of a group's name."""
    [key] = value_keys([group])
    return "yes" if key in YES else "no" if key in NO else key


def _share_of(hits: int, rows: int) -> Figure:
    """A share of independent rows, with its interval."""
    low, high = wilson(Rates(np.array(hits), np.array(rows)), _Z)
    return Figure(hits / rows, (float(low), float(high)))


def _shifted_inputs(
    table: RawTable, features: pd.DataFrame, about: Mapping[str, Any], blank: Mapping[str, float]
) -> Iterator[Shift]:
    """`about` is the model's preprocessing, and `blank` the share of blanks in train's numbers."""
    headers = dict(zip([*about["means"], *about["categories"]], column_headers(about), strict=True))
    for key, mean in about["means"].items():
        values = features[key].to_numpy(float)
        yield from _of_numbers(headers[key], values, mean, about["scales"][key])
        if (then := blank.get(key, None if key in about["flagged"] else 0.0)) is not None:
            now = float(np.isnan(values).mean())
            if _differs(then, now, len(values)):
                yield Shift(headers[key], "blank", then, now, _from_to("blank", then, now))
    for key, known in about["categories"].items():
        shares = about["shares"].get(key)
        is_unseen = features[key].isna().to_numpy()
        # Training lists only its commonest values, and rounds their shares.
        then = max(1 - sum(shares), 0.0) if shares and len(known) >= MAX_CATEGORIES else 0.0
        if (now := float(is_unseen.mean())) and (not then or _differs(then, now, len(is_unseen))):
            column = table[key].where(is_unseen)
            texts = column.texts.iloc[np.bincount(column.codes).argsort()[::-1][:4]]
            words = f"{is_unseen.sum():,} of {len(is_unseen):,} rows have values that are new"
            yield Shift(headers[key], "unseen", then, now, f"{words}: {listed(texts, 3)}")
        if shares:
            yield from _of_categories(headers[key], features[key], known, np.array(shares))


def _of_numbers(header: str, values: Array, mean: float, scale: float) -> Iterator[Shift]:
    if not len(given := values[~np.isnan(values)]):
        return
    now, error = float(given.mean()), max(scale, given.std()) / math.sqrt(len(given))
    if abs(now - mean) >= max(_MEAN_SHIFT * scale, _CHANCE * error):
        far = f"{abs(now - mean) / scale:.2g} standard deviations"
        yield Shift(header, "mean", mean, now, f"the mean went from {mean:.4g} to {now:.4g}, {far}")


def _of_categories(
    header: str, cells: "pd.Series[Any]", known: list[str], then: Array
) -> Iterator[Shift]:
    """A shift if a tenth of the rows would have to change value, beyond what sampling explains."""
    now = cells.value_counts().reindex(known, fill_value=0).to_numpy() / len(cells)
    errors = np.sqrt(np.maximum(then, now) / len(cells))
    if (np.abs(now - then) - errors).sum() / 2 < _SHARE_SHIFT:
        return
    at = int(np.abs(now - then).argmax())
    name, ends = "blank" if known[at] == MISSING else quoted(known[at]), (then[at], now[at])
    yield Shift(header, "categories", float(ends[0]), float(ends[1]), _from_to(name, *ends))


def _differs(then: float, now: float, rows: int) -> bool:
    return abs(now - then) >= max(_SHARE_SHIFT, _CHANCE * math.sqrt(max(then, now) / rows))


def _from_to(name: str, then: float, now: float) -> str:
    return f"{name} went from {then:.1%} to {now:.1%} of rows"
