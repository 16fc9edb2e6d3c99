"""Writing a sweep's report, and handing it to MLflow."""

from pathlib import Path

from fairtune.analysis.findings import Findings
from fairtune.errors import write_error
from fairtune.report.console import notice, say, show, warning
from fairtune.report.contents import build_report
from fairtune.report.fronts import why_no_choice
from fairtune.report.page import FIGURES, PAGE, TABLES
from fairtune.search.importance import importances
from fairtune.store.files import write_durably
from fairtune.store.rows import RowKey, key_of
from fairtune.tracking import describe_failure, log_report, note_unused_variable


def publish_report(findings: Findings, to: Path | None, tracking_uri: str | None) -> Path:
    """Write the report into `to` or the sweep's folder, and log it. Returns the page's path."""
    for text in findings.pareto.notices:
        notice(text)
    if findings.question.confidence and not findings.pareto.choice:
        warning(why_no_choice(findings.pareto))
    page, results = _write(findings, to), findings.stored.folder.path.parent
    if command := findings.export_command(None if results == Path("results") else str(results)):
        show(f"To export the report's model: {command}")
    choice, first = findings.pareto.choice, findings.leaders[0].rows[0]
    key = RowKey(choice.study, choice.trial, choice.seed) if choice else key_of(first)
    note_unused_variable(tracking_uri, notice)
    try:
        holder = log_report(findings.stored.folder, tracking_uri, key, page)
    except Exception as error:
        notice(f"the report isn't logged to MLflow ({describe_failure(error, tracking_uri)})")
        return page
    if holder is None:
        notice("the report isn't logged, as MLflow lacks this sweep's runs; see `fairtune sync`")
    else:
        say(f"Logged to MLflow, among the artifacts of run {holder}")
    return page


def _write(findings: Findings, to: Path | None) -> Path:
    folder = to or findings.stored.folder.path
    files = build_report(findings, importances)
    try:
        for stale in _earlier_files(folder, is_own=to is None):
            stale.unlink()
        for path, content in files.items():
            write_durably(folder / path, content)
    except OSError as error:
        problem = f"the report can't be written: {error.strerror}; choose another with --to"
        raise write_error(error, f"{folder}: {problem}") from None
    return folder / PAGE


def _earlier_files(folder: Path, is_own: bool) -> list[Path]:
    """An earlier report's tables and figures. In a user's folder, those that its page links to."""
    there = [path for part in (TABLES, FIGURES) for path in (folder / part).glob("*.*")]
    if is_own:
        return there
    page = (folder / PAGE).read_text("utf-8", "replace") if (folder / PAGE).exists() else ""
    return [path for path in there if f'data-file="{path.parent.name}/{path.name}"' in page]
