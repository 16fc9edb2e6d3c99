"""An audit as sentences and tables, for the terminal and the page alike."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from fairtune.auditing.changes import Change, Changes
from fairtune.auditing.figures import Group
from fairtune.auditing.result import Audit
from fairtune.core.errors import quoted
from fairtune.core.text import counted
from fairtune.findings.data import listed
from fairtune.views.tables import Cell, Estimate, Table

_MAIN_RATES = {
    "favourable_rate": "favourable prediction",
    "selection_rate": "predicted positive",
    "base_rate": "labelled positive",
    "recall": "true positive rate",
    "false_positive_rate": "false positive rate",
    "accuracy": "accuracy",
}


@dataclass(frozen=True)
class Section:
    """A titled part of an audit. The terminal leaves out its folded tables."""

    title: str
    tables: list[Table]
    sentences: list[str] = field(default_factory=list)


def about(found: Audit) -> list[str]:
    """What was audited, in two lines."""
    size = counted(found.rows, "weighted row" if found.weighted else "row")
    size += f" in {counted(found.clusters, 'cluster')}" if found.clusters else ""
    labelled = {0: "none", found.rows: "all"}.get(found.labelled_rows, f"{found.labelled_rows:,}")
    classes = f"The classes are {listed(found.classes)}."
    if found.favourable is not None:
        classes = f"Positive is {quoted(found.classes[1])}, favourable {quoted(found.favourable)}."
    return [f"An audit of {found.subject}.", f"{size}, {labelled} with a label. {classes}"]


def headline(found: Audit) -> str:
    """The verdicts in one sentence."""
    if not found.limits:
        return "No limit was given."
    parts = [
        f"{', '.join(own)} {verbs[len(own) > 1]}"
        for word, verbs in {
            "broken": ("is broken", "are broken"),
            "undecided": ("is undecided", "are undecided"),
            "holds": ("holds", "hold"),
        }.items()
        if (own := [each.limit for each in found.limits if each.verdict == word])
    ]
    return f"At {100 * found.confidence:g}% confidence, {'; '.join(parts)}."


def sections(found: Audit) -> Iterator[Section]:
    """The parts of an audit, in the order in which a reader needs them."""
    if found.limits:
        reasons = [f"{limit} is undecided: {why}." for limit, why in found.reasons.items()]
        yield Section("Limits", [_limits(found)], reasons)
    tables = [table for by, groups in found.groups.items() for table in _groups(by, groups)]
    yield Section("Groups", tables)
    if found.changes:
        yield Section("What changed", list(_changes(found.changes)), _since(found, found.changes))
    yield Section("Metrics", list(_metrics(found)))


def _estimate(found: Audit | Group, name: str) -> Estimate:
    return Estimate(found.metrics.get(name), interval=found.intervals.get(name))


def _limits(found: Audit) -> Table:
    rows: list[list[Cell]] = [
        [each.limit, each.verdict, _estimate(found, found.limited[each.limit])]
        for each in found.limits
    ]
    note = (
        "A verdict is about the population that these rows stand for: holds and broken each take "
        "a one-sided test. Brackets hold two-sided 95% intervals."
    )
    return Table("limits", "Verdicts", ["limit", "verdict", "figure"], rows, note)


def _groups(by: str, groups: Mapping[str, Group]) -> Iterator[Table]:
    defined = dict.fromkeys(
        name
        for each in groups.values()
        for name, value in each.metrics.items()
        if value is not None
    )

    def table(title: str, headers: Mapping[str, str], is_folded: bool) -> Table:
        rows: list[list[Cell]] = [
            [
                f"{name} (left out)" if group.left_out else name,
                group.rows,
                *(_estimate(group, metric) for metric in headers),
            ]
            for name, group in groups.items()
        ]
        return Table("groups", title, [by, "rows", *headers.values()], rows, folded=is_folded)

    yield table(f"By {by}", {k: v for k, v in _MAIN_RATES.items() if k in defined}, False)
    if others := {name: name for name in defined if name not in _MAIN_RATES}:
        yield table(f"More metrics by {by}", others, True)


def _metrics(found: Audit) -> Iterator[Table]:
    shown = [
        found.catalog[name]
        for name, value in found.metrics.items()
        if value is not None or (found.labelled_rows and found.catalog[name].compute)
    ]
    rows: list[list[Cell]] = [
        [each.name, _estimate(found, each.name), each.words] for each in shown
    ]
    note = "A dash is a figure that these rows leave undefined."
    yield Table("metrics", "Over all rows", ["metric", "figure", "in words"], rows, note)
    meanings = [[each.name, each.definition] for each in shown if not each.attribute]
    yield Table("meanings", "What they mean", ["metric", "is"], meanings, folded=True)


def _since(found: Audit, changes: Changes) -> list[str]:
    certificate, sentences = found.certificate, ["The model has no certificate."]
    if certificate:
        sentences = [
            f"The model was certified for {', '.join(certificate['limits'])} with "
            f"{100 * certificate['confidence']:g}% confidence."
        ]
    if changes.rows_then:
        sentences.append(
            f"Figures are compared with its {changes.rows_then:,} test rows, and inputs with its "
            "training rows. A figure has changed where the two intervals lie apart."
        )
    return sentences if changes.inputs else [*sentences, "No input was found to have shifted."]


def _changes(changes: Changes) -> Iterator[Table]:
    by_group = {
        f"{by} {name}: {_MAIN_RATES.get(rate, 'share of rows' if rate == 'share' else rate)}": each
        for by, groups in changes.groups.items()
        for name, rates in groups.items()
        for rate, each in rates.items()
    }
    for title, own in (("Metrics", changes.metrics), ("Groups", by_group)):
        if own:
            rows = [[name, *_then_and_now(each)] for name, each in own.items()]
            headers = ["figure", "change", "then", "now"]
            yield Table("changes", f"{title}, then and now", headers, rows)
    if changes.inputs:
        shifts = [[each.column, each.words] for each in changes.inputs]
        yield Table("inputs", "Inputs that differ from training", ["column", "change"], shifts)


def _then_and_now(change: Change) -> list[Cell]:
    return [
        ("higher" if change.now > change.then else "lower") if change.changed else "",
        Estimate(change.then, interval=change.then_interval),
        Estimate(change.now, interval=change.now_interval),
    ]
