"""What an audit finds."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from fairtune.auditing.changes import Changes
from fairtune.auditing.figures import Group, Intervals
from fairtune.auditing.verdicts import Verdict
from fairtune.metrics import Catalog, Metrics
from fairtune.views.fragments import html_fragment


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
    confidence: float
    limits: list[Verdict]
    reasons: dict[str, str]
    """By limit, why it is undecided."""
    metrics: Metrics
    intervals: Intervals
    """Each figure's 95% interval."""
    groups: dict[str, dict[str, Group]]
    """By protected attribute and group."""
    certificate: dict[str, Any] | None
    """An exported model's."""
    changes: Changes | None
    """Since a model was exported."""
    notices: list[str]
    catalog: Catalog = field(repr=False)
    limited: dict[str, str] = field(repr=False)
    """By limit, the name of its metric."""
    page: Path | None = None
    """The HTML page, if one was written."""

    @property
    def holds(self) -> bool:
        """Whether every limit holds."""
        return all(each.verdict == "holds" for each in self.limits)

    def _repr_html_(self) -> str:
        # That module describes this class.
        from fairtune.auditing.sections import about, headline, sections

        parts = list(sections(self))
        lines = [headline(self), *about(self), *(line for each in parts for line in each.sentences)]
        tables = [table for each in parts for table in each.tables if not table.folded]
        return html_fragment(lines, tables, self.notices)

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        found = asdict(replace(self, catalog=Catalog(())))
        del found["catalog"], found["limited"]
        return found | {"page": self.page and str(self.page)}
