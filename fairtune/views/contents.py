"""The report's sections, in the order in which a reader needs them."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from fairtune.core.text import counted
from fairtune.selection.findings import Findings
from fairtune.selection.trials import Trial, by_study
from fairtune.store.snapshot import Snapshot
from fairtune.views.page import Section, Text, report_files
from fairtune.views.sections.ablations import ablation_blocks
from fairtune.views.sections.choice import choice_blocks
from fairtune.views.sections.columns import column_blocks
from fairtune.views.sections.curves import curve_blocks
from fairtune.views.sections.fronts import front_blocks
from fairtune.views.sections.groups import group_blocks
from fairtune.views.sections.record import failure_blocks, reproduction_blocks
from fairtune.views.sections.search import Importances, hypervolume_blocks, importance_blocks


def build_report(findings: Findings, importances: Importances) -> dict[Path, bytes]:
    """The report's page, tables and figures, by their paths in its folder."""
    blocks = {
        "The choice": choice_blocks(findings),
        "Fronts": front_blocks(findings),
        "Ablations": ablation_blocks(findings),
        "Rates by group": group_blocks(findings),
        "Which columns matter": column_blocks(findings),
        "Which settings mattered": importance_blocks(findings, importances),
        "Progress": hypervolume_blocks(findings),
        "Curves": curve_blocks(findings),
        "Failures": failure_blocks(findings.stored, findings.question.trials),
        "Reproducing it": reproduction_blocks(findings),
    }
    sections = [Section(title, list(each)) for title, each in blocks.items()]
    about = _about(findings.stored, findings.question.trials)
    return report_files(findings.pareto.sweep, about, [s for s in sections if s.blocks])


def build_failure_report(stored: Snapshot, trials: Sequence[Trial]) -> dict[Path, bytes]:
    """The report of trials of which none is complete: what went wrong with them."""
    studies = ", ".join(by_study(trials))
    lead = Text(f"No model can be chosen, since no trial of {studies} is complete.", "headline")
    section = Section("Failures", [lead, *failure_blocks(stored, trials)])
    return report_files(stored.folder.name, _about(stored, trials), [section])


def _about(stored: Snapshot, trials: Sequence[Trial]) -> list[str]:
    rows = [row for trial in trials for row in trial.rows]
    statuses = Counter(row["status"] for row in rows)
    runs = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    day = time.strftime("%Y-%m-%d", time.localtime(max(row["finished"] for row in rows)))
    size = f"{counted(len(trials), 'trial')} and {counted(len(rows), 'run')} ({runs}), up to {day}"
    return [line for line in (stored.manifest.description.strip(), size) if line]
