"""A table of the report, and its CSV, Markdown and LaTeX. In each, users' text stays text."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairtune.core.text import figure, figure_within, no_formula, setting_text

_MARKDOWN_SPECIAL = re.compile(r"([\\`*_\[\]<>|&~$!#])")
_LATEX = str.maketrans(
    {each: f"\\{each}" for each in "&%$#_{}"}
    # After a row's end, LaTeX would read these as that command's options.
    | {each: f"{{{each}}}" for each in "[]*"}
    | {each: f"${each}$" for each in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"±": r"$\pm$", "≤": r"$\leq$", "≥": r"$\geq$"}
)


@dataclass(frozen=True)
class Estimate:
    """A figure, with its spread over seeds or its interval."""

    value: float | None
    spread: float | None = None
    interval: tuple[float, float] | None = None


Cell = Estimate | str | float | None


@dataclass(frozen=True)
class Table:
    """A table of the report."""

    name: str
    """Of its files."""
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    highlighted: int | None = None
    folded: bool = False
    """Whether the page shows it only on a click."""

    def numeric_columns(self) -> list[bool]:
        columns = range(len(self.headers))
        return [not any(isinstance(row[at], str) for row in self.rows) for at in columns]


def cell_text(cell: Cell) -> str:
    """A cell as it is shown."""
    if not isinstance(cell, Estimate):
        return "-" if cell is None else " ".join(setting_text(cell).split())
    if cell.interval:
        return figure_within(cell.value, cell.interval)
    return figure(cell.value, cell.spread)


def as_csv(table: Table) -> str:
    """The table as CSV: numbers unrounded, with spread and interval in columns of their own."""
    columns: list[list[object]] = []
    for at, header in enumerate(table.headers):
        cells = [row[at] for row in table.rows]
        if not any(isinstance(cell, Estimate) for cell in cells):
            columns.append([header, *cells])
            continue
        estimates = [cell if isinstance(cell, Estimate) else Estimate(None) for cell in cells]
        columns.append([header, *(each.value for each in estimates)])
        if any(each.spread is not None for each in estimates):
            columns.append([f"{header} sd", *(each.spread for each in estimates)])
        if any(each.interval for each in estimates):
            for end, word in enumerate(("low", "high")):
                ends = (each.interval and each.interval[end] for each in estimates)
                columns.append([f"{header} {word}", *ends])
    text = io.StringIO()
    csv.writer(text).writerows(
        [no_formula(cell) if isinstance(cell, str) else cell for cell in row]
        for row in zip(*columns, strict=True)
    )
    return text.getvalue()


def as_markdown(table: Table) -> str:
    """The table as Markdown."""

    def line(cells: Sequence[Cell]) -> str:
        return "| " + " | ".join(markdown_text(cell_text(cell)) for cell in cells) + " |\n"

    rule = "".join("|---:" if numeric else "|---" for numeric in table.numeric_columns())
    return "".join([line(table.headers), f"{rule}|\n", *map(line, table.rows)])


def as_latex(table: Table) -> str:
    """The table as a LaTeX tabular, for booktabs."""

    def line(cells: Sequence[Cell]) -> str:
        return " & ".join(cell_text(cell).translate(_LATEX) for cell in cells) + r" \\"

    alignment = "".join("r" if numeric else "l" for numeric in table.numeric_columns())
    lines = [
        r"% Needs \usepackage{booktabs}",
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\toprule", line(table.headers), r"\midrule", *map(line, table.rows), r"\bottomrule"),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


FORMATS: dict[str, tuple[str, Callable[[Table], str]]] = {
    "CSV": ("csv", as_csv),
    "Markdown": ("md", as_markdown),
    "LaTeX": ("tex", as_latex),
}


def markdown_text(text: str) -> str:
    """Escape text so that Markdown shows it as it is."""
    return _MARKDOWN_SPECIAL.sub(r"\\\1", text)
