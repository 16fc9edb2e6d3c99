"""Whole-process time and memory of fairtune's commands, or of any other."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

FAIRTUNE = (sys.executable, "-m", "fairtune")
_SECONDS_BETWEEN_SAMPLES = 1.0


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    """Of the command and the processes that it waited for."""
    peak_gigabytes: float
    """Of the command and all it started, with shared pages counted once; 0 unless asked."""


def measure(*arguments: object, cwd: Path, status: int = 0, memory: bool = False) -> Cost:
    return measure_command([*FAIRTUNE, *arguments], cwd=cwd, status=status, memory=memory)


def measure_command(
    words: Sequence[object], *, cwd: Path, status: int = 0, memory: bool = False
) -> Cost:
    """Sampling memory takes CPU time from the command, so it is asked for apart."""
    command = list(map(str, words))
    log = cwd / "output.log"
    cpu_before = _childrens_cpu_seconds()
    started, peak = time.perf_counter(), 0
    with (
        log.open("w") as file,
        subprocess.Popen(command, cwd=cwd, stdout=file, stderr=file) as process,
    ):
        while memory and process.poll() is None:
            peak = max(peak, _memory(psutil.Process(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_BETWEEN_SAMPLES)
        ended_with = process.wait()
    seconds = time.perf_counter() - started
    if ended_with != status:
        raise subprocess.SubprocessError(f"{command} gave {ended_with}:\n{log.read_text()}")
    return Cost(seconds, _childrens_cpu_seconds() - cpu_before, peak / 1e9)


def _childrens_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _memory(process: psutil.Process) -> int:
    total = 0
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            total += member.memory_full_info().pss
    return total
