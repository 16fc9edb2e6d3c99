"""Writing a sweep's report, and handing it to MLflow."""

from collections.abc import Mapping
from pathlib import Path

from fairtune.core.errors import FairtuneError, write_error
from fairtune.core.files import write_durably
from fairtune.selection.findings import Findings, findings_of
from fairtune.selection.options import Options
from fairtune.selection.selection import NothingCompleteError
from fairtune.store.folder import SweepFolder
from fairtune.store.rows import FAILED, RowKey, key_of
from fairtune.store.snapshot import Snapshot
from fairtune.tracking import log_report, note_unused_variable
from fairtune.tuning.search.importance import importances
from fairtune.tuning.tracked_choice import LACKS_THE_RUN, announce_choice, failure_noted
from fairtune.views.console import notice, say, show, warning
from fairtune.views.contents import build_failure_report, build_report
from fairtune.views.fronts import why_no_choice
from fairtune.views.page import FIGURES, PAGE, TABLES


def publish_report(findings: Findings, to: Path | None, tracking_uri: str | None) -> Path:
    """Write the report into `to` or the sweep's folder, and log it. Returns the page's path."""
    for text in findings.pareto.notices:
        notice(text)
    if findings.question.confidence and not findings.pareto.choice:
        warning(why_no_choice(findings.pareto))
    page = _write(build_report(findings, importances), findings.stored.folder, to)
    results = findings.stored.folder.path.parent
    if command := findings.export_command(None if results == Path("results") else str(results)):
        show(f"To export the report's model: {command}")
    choice, first = findings.pareto.choice, findings.leaders[0].rows[0]
    key = RowKey(choice.study, choice.trial, choice.seed) if choice else key_of(first)
    note_unused_variable(tracking_uri, notice)
    with failure_noted("the report", tracking_uri):
        if holder := log_report(findings.stored.folder, tracking_uri, key, page):
            say(f"Logged to MLflow, among the artifacts of run {holder}")
            if row := findings.chosen_row:
                announce_choice(findings.stored.folder, tracking_uri, row | key._asdict())
        else:
            notice(f"the report isn't logged, {LACKS_THE_RUN}")
    return page


def report_sweep(stored: Snapshot, options: Options, to: Path | None, uri: str | None) -> Path:
    """Answer the options in a report. With no complete trial, write the failures, and raise."""
    try:
        findings = findings_of(stored, options)
    except NothingCompleteError as error:
        if any(row["status"] == FAILED for trial in error.trials for row in trial.rows):
            page = _write(build_failure_report(stored, error.trials), stored.folder, to)
            raise FairtuneError(f"{error}. The failures are in {page}") from None
        raise
    return publish_report(findings, to, uri)


def _write(files: Mapping[Path, bytes], sweep: SweepFolder, to: Path | None) -> Path:
    folder = to or sweep.path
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
