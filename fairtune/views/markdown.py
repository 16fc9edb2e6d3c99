"""The Markdown of a model card, in which a user's text stays text."""

import re
from collections.abc import Iterable, Sequence

from fairtune.views.console import plain


def code(text: object) -> str:
    """Put text in a code span, in which a user's name can't be a link, an image or HTML."""
    line = " ".join(plain(text).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Write a table whose cells are Markdown already."""
    lines = [headers, ["---"] * len(headers), *rows]
    # A backslash before a bar would undo the bar's own.
    escaped = ([re.sub(r"(\\*)\|", r"\1\1\\|", cell) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)
