"""The packs that are in training, as lines of text."""

import time
from collections.abc import Sequence

from fairtune.core.text import clock, counted
from fairtune.store.running import RunningPack

# A report takes some seconds to get here.
_SECONDS_OF_GRACE = 10


def running_lines(packs: Sequence[RunningPack], most: int | None = None) -> list[str]:
    """A line for each pack, or for the `most` that began first and one for the rest."""
    shown = sorted(packs, key=lambda pack: pack.started)[:most]
    rest = [f"and {counted(len(packs) - len(shown), 'other')}"] if len(packs) > len(shown) else []
    return [*(f"{_name(pack)}: {_standing(pack, time.time())}" for pack in shown), *rest]


def _name(pack: RunningPack) -> str:
    if len(pack.trials) == 1:
        return f"{pack.study} trial {pack.trials[0]} seed {pack.seed}"
    held = counted(len(pack.trials), "trial") if pack.trials else "shared model"
    return f"{pack.study}, {held}, seed {pack.seed}"


def _standing(pack: RunningPack, now: float) -> str:
    parts = [f"training for {clock(max(now - pack.started, 0))}"]
    if pack.epoch is not None:
        parts.append(f"epoch {pack.epoch}" + (f"/{pack.epochs}" if pack.epochs else ""))
    if pack.expected_end is not None:
        left = pack.expected_end - now
        is_late = left < -_SECONDS_OF_GRACE and pack.epoch != pack.epochs
        overdue = "slower than expected" if is_late else "finishing"
        parts.append(f"about {clock(left)} left" if left >= 1 else overdue)
    return ", ".join(parts)
