"""How the chosen run treats each group, on test."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairtune.analysis.findings import Findings
from fairtune.counts import Array, Rates
from fairtune.metrics.rates import wilson
from fairtune.report.charts import Chart, Panel, Series, colour, dodged
from fairtune.report.page import Block
from fairtune.report.tables import Cell, Estimate, Table, cell_text

_MOST_GROUPS_AS_COLOURS = 5


def group_blocks(findings: Findings) -> Iterator[Block]:
    """For each protected attribute, a chart and a table of the chosen run's rates."""
    if (choice := findings.pareto.choice) is None:
        return
    counts = findings.stored.counts([choice.run_id])[choice.run_id]["test"]
    classes = counts.vocabulary.classes
    for attribute, table in counts.by_attribute().items():
        groups = counts.vocabulary.attributes[attribute]
        rates = {
            name: _estimates(each)
            for name, each in _rates(table, classes).items()
            if each.sizes.any()
        }
        title, about = f"The chosen run by {attribute}", f"Run {choice.run_id} on test."
        if rates:
            panels = _panels(groups, rates)
            yield Chart(
                f"groups-{attribute}", title, panels, f"{about} Lines are 95% intervals.", 3
            )
        rows: list[list[Cell]] = [
            [group, int(table[at].sum()), *(each[at] for each in rates.values())]
            for at, group in enumerate(groups)
        ]
        note = f"{about} Brackets hold 95% intervals."
        if len(classes) == 2:
            note += f" Positive is {classes[1]}."
        yield Table(
            f"groups-{attribute}", f"{title}, in figures", [attribute, "rows", *rates], rows, note
        )


def _rates(table: Array, classes: Sequence[str]) -> dict[str, Rates]:
    labelled = table[:, :-1]
    right, sizes = np.diagonal(labelled, axis1=1, axis2=2), labelled.sum(axis=2)
    accuracy = Rates(right.sum(axis=1), sizes.sum(axis=1))
    if len(classes) == 2:
        return {
            "predicted positive": Rates(table[..., 1].sum(axis=1), table.sum(axis=(1, 2))),
            "true positive rate": Rates(right[:, 1], sizes[:, 1]),
            "false positive rate": Rates(labelled[:, 0, 1], sizes[:, 0]),
            "accuracy": accuracy,
        }
    groups = np.arange(len(table))
    worst = np.where(sizes > 0, right / np.maximum(sizes, 1), np.inf).argmin(axis=1)
    predicted = table.sum(axis=1)
    shares = predicted / np.maximum(predicted.sum(axis=1, keepdims=True), 1)
    uneven = int(np.ptp(shares, axis=0).argmax())
    return {
        "accuracy": accuracy,
        "accuracy on its worst class": Rates(right[groups, worst], sizes[groups, worst]),
        f"predicted {classes[uneven]} (the most uneven)": Rates(
            predicted[:, uneven], predicted.sum(axis=1)
        ),
    }


def _estimates(rates: Rates) -> list[Estimate]:
    lows, highs = wilson(Rates(rates.hits, np.maximum(rates.sizes, 1)))
    return [
        Estimate(float(hits / size), interval=(float(low), float(high))) if size else Estimate(None)
        for hits, size, low, high in zip(*rates, lows, highs, strict=True)
    ]


def _panels(groups: Sequence[str], rates: dict[str, list[Estimate]]) -> list[Panel]:
    if len(groups) > _MOST_GROUPS_AS_COLOURS:
        return [
            Panel(name, "", "", [_bars("test", groups, each, 0, 1)], categories=groups)
            for name, each in rates.items()
        ]
    series = [
        _bars(group, list(rates), [each[at] for each in rates.values()], at, len(groups))
        for at, group in enumerate(groups)
    ]
    return [Panel("", "", "rate", series, categories=list(rates))]


def _bars(
    label: str, names: Sequence[str], estimates: Sequence[Estimate], index: int, count: int
) -> Series:
    width = 0.7 / count
    return Series(
        label,
        dodged(len(names), index, count, width),
        [each.value for each in estimates],
        "bars",
        colour(index),
        low=[each.interval and each.interval[0] for each in estimates],
        high=[each.interval and each.interval[1] for each in estimates],
        hover=[
            f"{label}, {name}: {cell_text(each)}"
            for name, each in zip(names, estimates, strict=True)
        ],
        width=width,
    )
