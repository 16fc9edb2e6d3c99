"""Pareto fronts as a figure: val, where they were found, beside the same trials on test."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairtune.analysis.pareto import Comparison, Pareto
from fairtune.report.formats import settings_text

MAX_PANEL_ROWS = 8
_MARKERS = "osD^v<>pP"
_STYLE = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}


def save_plot(pareto: Pareto, path: Path) -> None:
    comparisons = pareto.comparisons[:MAX_PANEL_ROWS]
    height = 4.6 * len(comparisons)
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(12, height))
        # Fixed margins: a layout engine would draw the figure twice.
        figure.subplots_adjust(0.065, 0.6 / height, 0.8, 1 - 0.75 / height, 0.07, 0.3)
        panels = figure.subplots(len(comparisons), 2, sharex="row", sharey="row", squeeze=False)
        for (val, test), comparison in zip(panels, comparisons, strict=True):
            _draw(val, pareto, comparison, "val")
            _draw(test, pareto, comparison, "test")
            val.set_ylabel(_axis_label(pareto, pareto.against))
            # Named outright, since Matplotlib would skip a label that starts with an underscore.
            labels = [str(line.get_label()) for line in test.lines]
            test.legend(test.lines, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
            _draw_other_trials(val, pareto, comparison)
        figure.suptitle(
            f"{pareto.sweep}: {pareto.against} against {pareto.metric}", y=1 - 0.1 / height
        )
        figure.savefig(path, dpi=120)


def _draw(axes: Axes, pareto: Pareto, comparison: Comparison, split: str) -> None:
    for index, study in enumerate(comparison.studies):
        line = "none" if split == "test" else "--" if study.reference else "-"
        axes.plot(
            *_coordinates(pareto, [getattr(member, split) for member in study.front]),
            marker=_MARKERS[index % len(_MARKERS)],
            markersize=5,
            markerfacecolor="white" if study.reference else None,
            color=f"C{index}",
            linestyle=line,
            # Steps, since no model lies on the straight line between two trials.
            drawstyle="steps-pre",
            label=study.study + (" (reference)" if study.reference else ""),
        )
    if (floor := getattr(comparison.floor, split).get(pareto.against)) is not None:
        axes.axhline(
            floor, color="grey", linestyle=":", label=f"always {comparison.floor.predicts}"
        )
    for limit in pareto.limits:
        if draw := {pareto.metric: axes.axvline, pareto.against: axes.axhline}.get(limit.metric):
            draw(limit.bound, color="black", linewidth=0.8, label=str(limit))
    if pareto.choice and comparison.front:
        chosen = _coordinates(pareto, [getattr(pareto.choice, split)])
        axes.plot(*chosen, "k*", markersize=17, markerfacecolor="none", label="choice")
    on_data = f" ({settings_text(comparison.data)})" if comparison.data else ""
    axes.set_title(("Fronts on val" if split == "val" else "The same trials on test") + on_data)
    axes.set_xlabel(_axis_label(pareto, pareto.metric))


def _draw_other_trials(axes: Axes, pareto: Pareto, comparison: Comparison) -> None:
    """Faint, and left out of the axes' range so that a poor trial can't squash the fronts."""
    axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
    for index, study in enumerate(comparison.studies):
        own = [trial.val for trial in comparison.trials if trial.study.name == study.study]
        axes.plot(*_coordinates(pareto, own), ".", color=f"C{index}", alpha=0.25, zorder=1)


def _coordinates(pareto: Pareto, scored: Sequence[Mapping[str, float | None]]) -> list[list[float]]:
    """An undefined figure becomes NaN, which isn't drawn."""
    return [
        [float("nan") if (value := each.get(metric)) is None else value for each in scored]
        for metric in (pareto.metric, pareto.against)
    ]


def _axis_label(pareto: Pareto, metric: str) -> str:
    better = "higher" if pareto.question.objectives[metric] == "max" else "lower"
    return f"{metric} ({better} is better)"
