"""Figures by epoch, for the choice and each study's best trial."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fairtune.metrics import mean_over_seeds
from fairtune.selection.findings import Findings
from fairtune.store.rows import Row, figures_of
from fairtune.views.charts import INK, Chart, Panel, Series, colour
from fairtune.views.page import Block, Text

_MOST_STUDIES = 10


def curve_blocks(findings: Findings) -> Iterator[Block]:
    """A panel for each figure that was recorded by epoch."""
    names, choice = list(findings.studies), findings.pareto.choice
    lines = [
        (
            f"{trial.study.name}, trial {trial.number}",
            colour(names.index(trial.study.name)),
            [row["run_id"] for row in trial.rows],
        )
        for trial in findings.leaders[:_MOST_STUDIES]
    ]
    if choice:
        lines.append(("the chosen run", INK, [choice.run_id]))
    wanted = {run_id for *_, run_ids in lines for run_id in run_ids}
    epochs = findings.stored.folder.details("curves", wanted).to_pylist()
    columns = sorted({column for epoch in epochs for column in figures_of(epoch)})
    if not columns:
        yield Text("These runs recorded no curves.")
        return
    panels = [
        Panel(
            column,
            "epoch",
            "",
            [
                _line(label, ink, [e for e in epochs if e["run_id"] in run_ids], column)
                for label, ink, run_ids in lines
            ],
        )
        for column in columns
    ]
    note = "A trial's line is its mean over seeds. Every other figure is of the last epoch."
    yield Chart("curves", "The choice and each study's best trial", panels, note, most_columns=3)


def _line(label: str, ink: str, epochs: Sequence[Row], column: str) -> Series:
    values = defaultdict(list)
    for epoch in sorted(epochs, key=lambda epoch: epoch["epoch"]):
        values[epoch["epoch"]].append(epoch.get(column))
    return Series(label, list(values), list(map(mean_over_seeds, values.values())), "line", ink)
