"""What has changed since a model was exported: its figures, its groups and its inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fairtune.auditing.cautions import Groups
from fairtune.auditing.drift import Shift, shifted_inputs
from fairtune.auditing.exported import Exported
from fairtune.auditing.figures import Group, Intervals
from fairtune.auditing.old_cards import share_of
from fairtune.auditing.sample import Sample
from fairtune.core.errors import Caution
from fairtune.data.table.columns.cells import NO, YES, value_keys
from fairtune.findings.data import listed
from fairtune.metrics import BUILT_IN, Interval, Metrics
from fairtune.model.baseline import Baseline, Figure, GroupBaseline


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
        inputs = list(shifted_inputs(sample.table, sample.features, about, blank))
    if not (baseline := model.baseline):
        return Changes(None, {}, {}, inputs)
    same = _same_groupings(model, baseline, groups)
    names = _comparable_names(baseline, same, list(groups), metrics)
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


def change_notices(model: Exported, changes: Changes, groups: Groups) -> Iterator[str]:
    """Sum up what changed, and say what couldn't be compared."""
    if model.baseline is None:
        yield f"{model.folder} holds no figures from its export, so only its inputs are compared"
    elif not len(groups) == len(changes.groups) == len(model.baseline.groups):
        yield (
            f"the model was measured by {listed(model.baseline.groups)}, and this audit is by "
            f"{listed(groups)}; its limits are judged by these"
        )
    for by, own in changes.groups.items():
        if gone := [name for name, each in own.items() if not each["share"].now]:
            yield Caution(f"no row has {by} {listed(gone)}, which the model's data had")
        if new := [name for name, each in own.items() if not each["share"].then]:
            yield Caution(f"the model was never measured on {by} {listed(new)}")
    if moved := dict.fromkeys(each.column for each in changes.inputs if each.kind != "unseen"):
        yield Caution(
            f"these inputs have shifted since training, so the model's card and certificate may "
            f"not apply: {listed(moved)}"
        )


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
            names[name] = metric.plain_name + (f"_{same[by]}" if len(baseline.groups) > 1 else "")
    return names


def _of_groups(
    baseline: Baseline, by: str, now: Mapping[str, Group], sample: Sample
) -> dict[str, dict[str, Change]]:
    then = {_key(name): (name, each) for name, each in baseline.groups[by].items() if each.rows}
    found, rows = {}, len(sample.scores.truth)
    for name, group in now.items():
        _, old = then.pop(_key(name), (name, GroupBaseline(rows=0, rates={})))
        share = Change.of(share_of(old.rows, baseline.rows), share_of(group.rows, rows))
        found[name] = {"share": share} | {
            rate: Change.of(figure, Figure(value, group.intervals[rate]))
            for rate, figure in old.rates.items()
            if (value := group.metrics.get(rate)) is not None
        }
    for name, old in then.values():
        found[name] = {"share": Change.of(share_of(old.rows, baseline.rows), share_of(0, rows))}
    return found


def _key(group: str) -> str:
    """The same for two spellings of a group's name."""
    [key] = value_keys([group])
    return "yes" if key in YES else "no" if key in NO else key
