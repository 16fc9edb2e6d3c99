"""An audit as one HTML file, which has no script and asks for nothing."""

import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from fairtune.auditing.result import Audit
from fairtune.auditing.sections import about, headline, sections
from fairtune.core.errors import Caution, write_error
from fairtune.core.files import write_durably
from fairtune.core.text import figure
from fairtune.views.tables import Cell, Estimate, cell_text

PAGE = "audit.html"


def write_page(found: Audit, folder: Path) -> Path:
    """Write the page into the folder, and return its path. Raises `InputError` if it can't."""
    loaders = [PackageLoader(package) for package in ("fairtune.auditing", "fairtune.views")]
    environment = Environment(
        loader=ChoiceLoader(loaders), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template(PAGE).render(
        found=found,
        about=[*about(found), f"By fairtune {version('fairtune')}, {time.strftime('%Y-%m-%d')}."],
        headline=headline(found),
        warnings=[each for each in found.notices if isinstance(each, Caution)],
        notes=[each for each in found.notices if not isinstance(each, Caution)],
        sections=list(sections(found)),
        view=_view,
    )
    try:
        write_durably(folder / PAGE, page.encode(errors="replace"))
    except OSError as error:
        raise write_error(error, f"--to: {folder} can't be written: {error.strerror}") from None
    return folder / PAGE


def _view(cell: Cell) -> dict[str, Any]:
    """A cell's text and, for an estimate, its interval and its bar's places in percent."""
    if not isinstance(cell, Estimate):
        return {"text": f"{cell:,}" if isinstance(cell, int) else cell_text(cell)}
    if cell.value is None or cell.interval is None:
        return {"text": figure(cell.value)}
    low, high = cell.interval
    return {
        "text": figure(cell.value),
        "interval": f"[{figure(low)}, {figure(high)}]",
        "bar": [round(100 * each, 1) for each in (cell.value, low, high)],
    }
