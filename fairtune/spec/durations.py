"""Durations as people type them."""

import re

from fairtune.core.errors import quoted

_SECONDS_IN = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}
_MOST_DAYS = 365
_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([a-z]{1,7}) ?")


def parse_duration(given: object) -> float:
    """Seconds. A bare number is refused, since 30 may as well mean minutes."""
    text = str(given).strip().lower()
    parts = _PART.findall(text)
    if _PART.sub("", text) or not all(unit in _SECONDS_IN for _, unit in parts):
        raise ValueError(f"{quoted(given)} is not a duration; write it like 90s, 30m or 1h30m")
    seconds = sum(float(amount) * _SECONDS_IN[unit] for amount, unit in parts)
    if seconds <= 0:
        raise ValueError("a duration must be longer than zero")
    if seconds > _MOST_DAYS * _SECONDS_IN["d"]:
        raise ValueError(f"a duration may be at most {_MOST_DAYS} days")
    return seconds
