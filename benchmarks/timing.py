"""Whole-process time and memory of fairtune's commands."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_SECONDS_BETWEEN_SAMPLES = 2.0


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gigabytes: float
    """Of the command and all it started, with shared pages counted once. Sampled."""


def measure(*arguments: object, cwd: Path, status: int = 0) -> Cost:
    command = [sys.executable, "-m", "fairtune", *map(str, arguments)]
    log = cwd / "output.log"
    started, peak = time.perf_counter(), 0
    with log.open("w") as file, psutil.Popen(command, cwd=cwd, stdout=file, stderr=file) as process:
        while True:
            with suppress(psutil.TimeoutExpired):
                ended_with = process.wait(_SECONDS_BETWEEN_SAMPLES)
                break
            peak = max(peak, _memory(process))
    seconds = time.perf_counter() - started
    if ended_with != status:
        raise subprocess.SubprocessError(f"{command} gave {ended_with}:\n{log.read_text()}")
    return Cost(seconds, peak / 1e9)


def _memory(process: psutil.Process) -> int:
    total = 0
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            total += member.memory_full_info().pss
    return total
