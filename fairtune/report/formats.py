"""Numbers, settings and times as they are shown."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any


def figure(value: float | None, spread: float | None = None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if spread is None else f"{value:.3f} ± {spread:.3f}"


def figure_within(value: float | None, interval: tuple[float, float] | None) -> str:
    return figure(value) + (f" [{interval[0]:.3f}, {interval[1]:.3f}]" if interval else "")


def setting_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def settings_text(settings: Mapping[str, Any]) -> str:
    return " ".join(
        f"{key}={setting_text(value)}" for key, value in settings.items() if value is not None
    )


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
