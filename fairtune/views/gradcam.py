"""A Grad-CAM grid as a figure: test images along the top, and a row of maps for each run."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from fairtune.core.text import shortened
from fairtune.explain.gradcam import Grid

_TITLE_WIDTH = 18


def save_grid(grid: Grid, path: Path) -> None:
    """Draw the images, with each run's maps below them."""
    rows, columns = 1 + len(grid.runs), len(grid.label)
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure(figsize=(1.3 * columns + 1.6, 1.5 * rows + 0.5), layout="constrained")
        top, *others = panels = figure.subplots(rows, columns, squeeze=False)
        for axes in panels.flat:
            axes.set(xticks=[], yticks=[])
        for index, axes in enumerate(top):
            side = shortened(grid.groups[index], _TITLE_WIDTH)
            if grid.is_conflicting is not None:
                side = "conflicting" if grid.is_conflicting[index] else "aligned"
            axes.imshow(grid.runs[0].images[index])
            axes.set_title(f"{side}\n{grid.classes[grid.label[index]]}", fontsize=9)
        for row, run in zip(others, grid.runs, strict=True):
            row[0].set_ylabel(run.title, rotation=0, ha="right", va="center")
            for index, axes in enumerate(row):
                # In grey, so that the image's own colours aren't taken for heat.
                axes.imshow(run.images[index].mean(axis=-1), cmap="gray", vmin=0, vmax=255)
                axes.imshow(run.heat[index], cmap="inferno", alpha=0.7, vmin=0, vmax=1)
                is_right = run.predicted[index] == grid.label[index]
                axes.set_xlabel(
                    f"says {grid.classes[run.predicted[index]]}{'' if is_right else ' (wrong)'}",
                    color="black" if is_right else "firebrick",
                )
        figure.suptitle("Grad-CAM on test images: brighter places weigh more in the prediction")
        figure.savefig(path, dpi=110)
