"""The report as one HTML file, with its tables and figures beside it."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from fairtune.views.charts import Chart
from fairtune.views.interactive import plotly_figure
from fairtune.views.plot import chart_file
from fairtune.views.tables import FORMATS, Table, cell_text

PAGE = Path("report.html")
TABLES, FIGURES = Path("tables"), Path("figures")
_ROWS_SHOWN = 200
_MOST_BYTES_EMBEDDED = 200_000


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str
    kind: str = "plain"
    """plain, headline or warning."""
    code: str = ""
    """That of the finding which it words, if any."""


@dataclass(frozen=True)
class Card:
    """One headline figure."""

    label: str
    value: str
    detail: str


@dataclass(frozen=True)
class Cards:
    """A row of headline figures."""

    cards: Sequence[Card]


@dataclass(frozen=True)
class Code:
    """Preformatted text, such as commands."""

    title: str
    text: str
    folded: bool = False


@dataclass(frozen=True)
class Slider:
    """A control that shows one of several paragraphs."""

    title: str
    stops: Sequence[str]
    start: int


Block = Text | Cards | Code | Slider | Table | Chart


@dataclass(frozen=True)
class Section:
    """A titled part of the page."""

    title: str
    blocks: Sequence[Block]


def report_files(
    title: str, about: Sequence[str], sections: Sequence[Section]
) -> dict[Path, bytes]:
    """Render the page and its downloads, by their paths in the report's folder."""
    files: dict[Path, bytes] = {}
    figures: list[dict[str, Any]] = []

    def download(
        label: str, folder: Path, name: str, suffix: str, content: bytes
    ) -> dict[str, str]:
        stem = re.sub(r"\W+", "-", name.lower()).strip("-")[:50]
        paths = (folder / f"{stem}{f'-{n}' if n > 1 else ''}.{suffix}" for n in count(1))
        path = next(each for each in paths if each not in files)
        files[path] = content
        # Small files travel inside the page, so that it can be sent alone.
        data = base64.b64encode(content).decode() if len(content) <= _MOST_BYTES_EMBEDDED else ""
        return {"label": label, "path": path.as_posix(), "name": path.name, "data": data}

    def shown(block: Block) -> dict[str, Any]:
        view: dict[str, Any] = {"type": type(block).__name__, **vars(block)}
        if isinstance(block, Table):
            view["cells"] = [list(map(cell_text, row)) for row in block.rows[:_ROWS_SHOWN]]
            view["numeric"] = block.numeric_columns()
            view["downloads"] = [
                download(label, TABLES, block.name, suffix, write(block).encode())
                for label, (suffix, write) in FORMATS.items()
            ]
        if isinstance(block, Chart):
            view["number"] = len(figures)
            figures.append(plotly_figure(block) | {"panels": len(block.panels)})
            view["downloads"] = [
                download("PDF", FIGURES, block.name, "pdf", chart_file(block, "pdf"))
            ]
        return view

    views = [(section.title, list(map(shown, section.blocks))) for section in sections]
    environment = Environment(
        loader=PackageLoader("fairtune.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        title=title, about=about, sections=views, figures=figures, plotly=get_plotlyjs()
    )
    return files | {PAGE: page.encode()}
