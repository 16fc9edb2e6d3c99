"""What an audit finds, and the blocks in which the terminal, a notebook and its page show that."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fairtune.auditing.changes import Change, Changes
from fairtune.auditing.settings import AS_IN_AN_AUDIT
from fairtune.auditing.verdicts import Verdict
from fairtune.core.counts import UNGROUPED
from fairtune.core.errors import quoted, write_error
from fairtune.core.files import write_durably
from fairtune.core.spelling import called_from_python, spelled, spelling
from fairtune.core.text import counted, percent
from fairtune.findings import Finding, Severity
from fairtune.findings.data import listed
from fairtune.metrics import Catalog, Metric, Metrics
from fairtune.metrics.by_group import RATES, GroupFigures, Intervals
from fairtune.metrics.undefined import needs_favourable
from fairtune.views.console import notice, show
from fairtune.views.fragments import html_fragment
from fairtune.views.page import Section, Text, plain_page, show_blocks
from fairtune.views.tables import Cell, Estimate, Table

_PAGE = "audit.html"
_UNDECIDED = "limit-undecided"
_GROUPS_NAMED = 8
_MAIN_RATES = {
    "favourable_rate": "favourable prediction",
    "base_rate": "labelled positive",
    **{rate.name: header for header, rate in RATES.items() if header != "precision"},
}
"""By a metric's name, its header in a table of groups. The others are folded away."""


@dataclass(frozen=True)
class LeftOut:
    """Rows that count in no gap by one attribute: a small group's, or those in no group."""

    attribute: str
    group: str
    rows: int

    def __str__(self) -> str:
        whom = f"{self.attribute} {quoted(self.group)}"
        whom = f"people of other or unknown {self.attribute}" if self.group == UNGROUPED else whom
        return f"{whom} ({counted(self.rows, 'row')})"


@dataclass(frozen=True)
class Audit:
    """A model's figures on one table, and a verdict on each limit. Its fields are the JSON's."""

    table: str
    subject: str
    """Where the predictions came from, in words."""
    rows: int
    labelled_rows: int
    clusters: int | None
    weighted: bool
    classes: list[str]
    """Of two, the second is the positive one."""
    favourable: str | None
    """The class that people want, if that was said."""
    confidence: float
    limits: list[Verdict]
    reasons: dict[str, str]
    """By limit, why it is undecided."""
    metrics: Metrics
    intervals: Intervals
    """Each figure's 95% interval."""
    groups: dict[str, dict[str, GroupFigures]]
    """By protected attribute and group."""
    left_out: list[LeftOut]
    certificate: dict[str, Any] | None
    """An exported model's."""
    changes: Changes | None
    """Since a model was exported."""
    findings: list[Finding]
    """Everything that it has to say. With one that stops, no limit holds."""
    notices: list[str]
    """The findings' messages."""
    catalog: Catalog = field(repr=False)
    limited: dict[str, str] = field(repr=False)
    """By limit, the name of its metric."""
    page: Path | None = None
    """The HTML page, if one was written."""

    @property
    def holds(self) -> bool:
        """Whether every limit holds."""
        return all(each.verdict == "holds" for each in self.limits)

    @property
    def summary(self) -> str:
        """The verdicts in one sentence, with whom they don't cover."""
        return _headline(self)

    @called_from_python
    @spelling(**AS_IN_AN_AUDIT)
    def _repr_html_(self) -> str:
        blocks = [block for section in _sections(self) for block in section.blocks]
        lines = [_headline(self), *_about(self)]
        lines += [each.text for each in blocks if isinstance(each, Text)]
        tables = [each for each in blocks if isinstance(each, Table) and not each.folded]
        return html_fragment(lines, tables, _general_findings(self))

    @called_from_python
    @spelling(**AS_IN_AN_AUDIT)
    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        found = asdict(replace(self, catalog=Catalog(()), findings=[]))
        del found["catalog"], found["limited"]
        findings = [each.to_json() for each in self.findings]
        page = self.page and str(self.page)
        return found | {"summary": self.summary, "findings": findings, "page": page}


def show_audit(found: Audit) -> None:
    """Print the audit with the verdicts last, where a terminal stops, and then its findings."""
    show(found.table, "bold")
    show("\n".join(_about(found)))
    show_blocks(block for section in reversed(list(_sections(found))) for block in section.blocks)
    if found.limits:
        show("\nA verdict is a one-sided test, so a limit may hold though an interval crosses it.")
        show(f"\n{_headline(found)}", "bold")
    for each in _general_findings(found):
        notice(each)


def write_page(found: Audit, folder: Path) -> Path:
    """Write the page into the folder, and return its path. Raises `InputError` if it can't."""
    said = _general_findings(found)
    notes = [each for each in said if each.severity == Severity.INFORMS]
    warnings = [each for each in said if each not in notes]
    sections = [
        Section("Summary", [Text(_headline(found), "headline"), *map(Text.of, warnings)]),
        *_sections(found),
        *([Section("Notes", list(map(Text.of, notes)))] if notes else []),
    ]
    about = [*_about(found), f"By fairtune {version('fairtune')}, {time.strftime('%Y-%m-%d')}."]
    try:
        write_durably(folder / _PAGE, plain_page("audit", found.table, about, sections))
    except OSError as error:
        problem = f"{spelled('--to')}: {folder} can't be written: {error.strerror}"
        raise write_error(error, problem) from None
    return folder / _PAGE


def _general_findings(found: Audit) -> list[Finding]:
    """All but the reasons for undecided limits, which stand under the verdicts."""
    return [each for each in found.findings if each.code != _UNDECIDED]


def _about(found: Audit) -> list[str]:
    """What was audited, in two lines."""
    size = counted(found.rows, "weighted row" if found.weighted else "row")
    size += f" in {counted(found.clusters, 'cluster')}" if found.clusters else ""
    labelled = {0: "none", found.rows: "all"}.get(found.labelled_rows, f"{found.labelled_rows:,}")
    classes = f"The classes are {listed(found.classes)}."
    if len(found.classes) == 2:
        wanted = "" if found.favourable is None else f", favourable {quoted(found.favourable)}"
        classes = f"Positive is {quoted(found.classes[1])}{wanted}."
    return [f"An audit of {found.subject}.", f"{size}, {labelled} with a label. {classes}"]


def _headline(found: Audit) -> str:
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
    metrics = [found.catalog[name] for name in found.limited.values()]
    outcome = next(filter(None, (_outcome(found, each) for each in metrics)), "")
    said = f"At {percent(found.confidence)} confidence, {'; '.join(parts)}{outcome}"
    uncovered = ", nor ".join(_not_covered(found, metrics))
    return f"{said}; that doesn't cover {uncovered}." if uncovered else f"{said}."


def _outcome(found: Audit, metric: Metric) -> str:
    """Words to follow a ratio, which name the outcome that it is of."""
    if not needs_favourable(metric) or len(found.classes) != 2:
        return ""
    if found.favourable is None:
        return f" (needs {spelled('--favourable')})"
    return f" (the favourable outcome is {quoted(found.favourable)})"


def _not_covered(found: Audit, metrics: Sequence[Metric]) -> Iterator[str]:
    """Whom limits on these metrics say nothing about."""
    compared = {
        by
        for metric in metrics
        for by in found.groups
        if metric.by_attribute and metric.attribute in (None, by)
    }
    if left_out := [each for each in found.left_out if each.attribute in compared]:
        more = len(left_out) - _GROUPS_NAMED
        named = ", ".join(map(str, left_out[:_GROUPS_NAMED]))
        yield f"{named} and {counted(more, 'further group')}" if more > 0 else named
    if len(compared) > 1 and not any(" & " in each for each in compared):
        yield f"the combinations of {' and '.join(sorted(compared))}"
    if (rows := found.rows - found.labelled_rows) and any("labels" in m.needs for m in metrics):
        yield f"the {counted(rows, 'row')} without a label, where a metric needs one"
    for each in found.findings:
        if each.code == "rows-outside-groups":
            yield f"the {counted(each.facts['rows'], 'row')} outside the chosen groups"
        if each.code == "model-weight-absent":
            yield f"a population that is weighted by {quoted(each.facts['column'])}"


def _sections(found: Audit) -> Iterator[Section]:
    """The parts of an audit, in the order in which a reader needs them."""
    if found.limits:
        reasons = [Text.of(each) for each in found.findings if each.code == _UNDECIDED]
        yield Section("Limits", [_limits(found), *reasons])
    tables = [table for by, groups in found.groups.items() for table in _groups(by, groups)]
    yield Section("Groups", tables)
    if found.changes:
        yield Section(
            "What changed", [_since(found, found.changes), *_changes(found, found.changes)]
        )
    yield Section("Metrics", list(_metrics(found)))


def _estimate(found: Audit | GroupFigures, name: str) -> Estimate:
    return Estimate(found.metrics.get(name), interval=found.intervals.get(name))


def _limits(found: Audit) -> Table:
    rows: list[list[Cell]] = [
        [each.limit + _outcome(found, found.catalog[name]), each.verdict, _estimate(found, name)]
        for each in found.limits
        for name in [found.limited[each.limit]]
    ]
    note = (
        "A verdict is about the population that these rows stand for: holds and broken each take "
        "a one-sided test. Brackets hold two-sided 95% intervals."
    )
    return Table("verdicts", "Verdicts", ["limit", "verdict", "figure"], rows, note)


def _groups(by: str, groups: Mapping[str, GroupFigures]) -> Iterator[Table]:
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
        name = "more-metrics" if is_folded else "rates"
        return Table(name, title, [by, "rows", *headers.values()], rows, folded=is_folded)

    yield table(f"By {by}", {k: v for k, v in _MAIN_RATES.items() if k in defined}, False)
    if others := {name: name for name in defined if name not in _MAIN_RATES}:
        yield table(f"More metrics by {by}", others, True)


def _metrics(found: Audit) -> Iterator[Table]:
    shown = [
        found.catalog[name]
        for name, value in found.metrics.items()
        if value is not None
        or needs_favourable(found.catalog[name])
        or (found.labelled_rows and found.catalog[name].compute)
    ]
    rows: list[list[Cell]] = [
        [each.name, _estimate(found, each.name), each.words + _outcome(found, each)]
        for each in shown
    ]
    note = "A dash is a figure that these rows leave undefined."
    yield Table("metrics", "Over all rows", ["metric", "figure", "in words"], rows, note)
    meanings = [[each.name, each.definition] for each in shown if not each.attribute]
    yield Table("meanings", "What they mean", ["metric", "is"], meanings, folded=True)


def _since(found: Audit, changes: Changes) -> Text:
    certificate, sentences = found.certificate, ["The model has no certificate."]
    if certificate:
        sentences = [
            f"The model was certified for {', '.join(certificate['limits'])} with "
            f"{percent(certificate['confidence'])} confidence."
        ]
    if changes.rows_then:
        sentences.append(
            f"Figures are compared with its {changes.rows_then:,} test rows, and inputs with its "
            "training rows. A figure has changed where the two intervals lie apart."
        )
    if not changes.inputs:
        sentences.append("No input was found to have shifted.")
    return Text(" ".join(sentences))


def _changes(found: Audit, changes: Changes) -> Iterator[Table]:
    by_group = {
        f"{by} {name}: {_MAIN_RATES.get(rate, 'share of rows' if rate == 'share' else rate)}": each
        for by, groups in changes.groups.items()
        for name, rates in groups.items()
        for rate, each in rates.items()
    }
    metrics = {k + _outcome(found, found.catalog[k]): v for k, v in changes.metrics.items()}
    for title, own in (("Metrics", metrics), ("Groups", by_group)):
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
