"""The baseline of a model that was exported without one, read from the tables of its card."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fairtune.core.counts import Rates
from fairtune.metrics.rates import wilson
from fairtune.model.baseline import Baseline, Figure, GroupBaseline

_CARD = "MODEL_CARD.md"
_FIGURE = re.compile(r"(-?\d+\.\d+)(?: \[(-?\d+\.\d+), (-?\d+\.\d+)\])?")
_RATES = ("accuracy", "selection_rate", "recall", "false_positive_rate")
"""The last columns of the table of groups. With more than two classes, it has the first alone."""
_Z = 1.96


def baseline_on_card(folder: Path) -> Baseline | None:
    """None if the card is gone, or has lost those tables."""
    if not (folder / _CARD).is_file():
        return None
    card = (folder / _CARD).read_text("utf-8", errors="replace")
    groups: dict[str, dict[str, GroupBaseline]] = {}
    for by, name, size, *cells in _rows(card, "Rates by group, on test"):
        rows, named = (
            int(size.replace(",", "")),
            _RATES if len(cells) == len(_RATES) else _RATES[:1],
        )
        rates = {
            rate: each for rate, cell in zip(named, cells, strict=False) if (each := _figure(cell))
        }
        if "selection_rate" in rates and "sample weights" not in card:
            rates["selection_rate"] = share_of(rates["selection_rate"].value * rows, rows)
        groups.setdefault(by, {})[name] = GroupBaseline(rows=rows, rates=rates)
    metrics = {row[0]: each for row in _rows(card, "Figures") if (each := _figure(row[-1]))}
    return Baseline(metrics=metrics, groups=groups) if groups else None


def share_of(hits: float, rows: int) -> Figure:
    """A share of independent rows, with its interval."""
    low, high = wilson(Rates(np.array(hits), np.array(rows)), _Z)
    return Figure(hits / rows, (float(low), float(high)))


def _rows(card: str, title: str) -> Iterator[list[str]]:
    section = card.partition(f"\n## {title}\n")[2].partition("\n## ")[0]
    for line in section.splitlines():
        if line.startswith("| `"):
            yield [cell.strip("` ").replace("\\|", "|") for cell in line[2:-2].split(" | ")]


def _figure(cell: str) -> Figure | None:
    if not (found := _FIGURE.fullmatch(cell)):
        return None
    return Figure(float(found[1]), (float(found[2]), float(found[3])) if found[2] else None)
