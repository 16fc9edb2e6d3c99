"""`fairtune gradcam`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fairtune.cli.options import (
    ResultsDir,
    StoredSweep,
    Studies,
    Where,
    check_figure_suffix,
)
from fairtune.core.errors import write_error


def gradcam(
    sweep: StoredSweep = None,
    runs: Annotated[
        list[str] | None,
        Option("--run", metavar="RUN_ID", help="Repeatable. By default each study's best on val."),
    ] = None,
    studies: Studies = None,
    where: Where = None,
    images: Annotated[int, Option(min=2, max=32, help="Half are bias-conflicting.")] = 8,
    layer: Annotated[
        int | None, Option(min=1, max=4, help="By default the deepest of at least 7×7 positions.")
    ] = None,
    to: Annotated[
        Path | None,
        Option(metavar="FILE", help="PNG, PDF or SVG; by default a PNG in the sweep's folder."),
    ] = None,
    results: ResultsDir = None,
) -> None:
    """Draw where image models look: Grad-CAM maps of several runs, side by side."""
    from fairtune.explain.gradcam import grad_cam_grid
    from fairtune.spec.layers import parse_assignments
    from fairtune.store.folder import find_sweep, results_path
    from fairtune.views.console import notice, show
    from fairtune.views.gradcam import save_grid

    check_figure_suffix("--to", to)
    folder = find_sweep(results_path(results), sweep)
    grid = grad_cam_grid(
        folder,
        run_ids=runs or [],
        studies=studies or [],
        where=parse_assignments(where or [], "--where"),
        images=images,
        layer=layer,
    )
    for each in grid.findings:
        notice(each)
    path = to or folder.path / "gradcam.png"
    try:
        save_grid(grid, path)
    except OSError as error:
        raise write_error(error, f"--to: {path} can't be written: {error.strerror}") from None
    show(f"Sweep {folder.name}: {path}")
