"""How long a finished sweep waits for its mirror's next sign of life."""

from collections.abc import Callable

Expect = Callable[[float], None]
"""A sign of life, with the seconds that may pass before the next."""

ANSWER_SECONDS = 5.0
LOCAL_WORK_SECONDS = 120.0
INTERRUPTED_SECONDS = 2.0
"""In all, whatever the mirror is doing."""


def unwatched(seconds: float) -> None:
    """The `Expect` of a command that has nothing else to do than wait."""
