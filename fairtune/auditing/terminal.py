"""An audit in the terminal."""

from fairtune.auditing.result import Audit
from fairtune.auditing.sections import about, headline, sections
from fairtune.views.console import show, show_table
from fairtune.views.tables import cell_text


def show_audit(found: Audit) -> None:
    """Print the audit on standard output, with the verdicts last, where a terminal stops."""
    show(found.table, "bold")
    show("\n".join(about(found)))
    for section in reversed(list(sections(found))):
        for table in (each for each in section.tables if not each.folded):
            show_table(
                table.title, table.headers, (list(map(cell_text, row)) for row in table.rows)
            )
        if section.sentences:
            show("\n".join(["", *section.sentences]))
    if found.limits:
        show("\nA verdict is a one-sided test, so a limit may hold though an interval crosses it.")
        show(f"\n{headline(found)}", "bold")
