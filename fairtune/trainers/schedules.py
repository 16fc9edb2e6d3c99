"""Learning-rate schedules: the share of training done, from 0 to 1, gives a factor on `lr`."""

import math
from collections.abc import Callable
from typing import Literal

Schedule = Literal["cosine", "step", "constant"]

LR_FACTORS: dict[Schedule, Callable[[float], float]] = {
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "step": lambda progress: 0.1 ** math.floor(3 * progress),
    "constant": lambda progress: 1.0,
}
