"""An audit in the terminal."""

from fairtune.auditing.result import Audit
from fairtune.auditing.sections import about, headline, sections
from fairtune.report.console import show, show_table
from fairtune.report.tables import cell_text

_ONLY_ON_THE_PAGE = "meaning"


def show_audit(found: Audit) -> None:
    """Print the audit on standard output, with the verdicts last, where a terminal stops."""
    show(found.table, "bold")
    show("\n".join(about(found)))
    for section in reversed(list(sections(found))):
        for sentence in section.sentences:
            show(f"\n{sentence}" if sentence is section.sentences[0] else sentence)
        for table in (each for each in section.tables if not each.folded):
            width = len(table.headers) - (table.headers[-1] == _ONLY_ON_THE_PAGE)
            rows = (list(map(cell_text, row[:width])) for row in table.rows)
            show_table(table.title, table.headers[:width], rows)
    if found.limits:
        show(f"\n{headline(found)}", "bold")
