"""Settings of any type as text, for the columns that can't hold them as they are."""

import json
from typing import Any


def to_text(value: object) -> str | None:
    """Write a value as JSON, but a word goes without quotes. Nothing stays nothing."""
    if value is None or (isinstance(value, str) and from_text(value) == value):
        return value
    return json.dumps(value, ensure_ascii=False)


def from_text(text: str | None) -> Any:
    """Read back what `to_text` wrote."""
    try:
        return None if text is None else json.loads(text)
    except ValueError:
        return text
