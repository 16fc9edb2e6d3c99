"""Telling a user how to mend a sweep's folder that has lost a file."""

import shlex
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from fairtune.core.errors import InputError
from fairtune.store.launches import read_launches

if TYPE_CHECKING:
    from fairtune.store.folder import SweepFolder


def results_option(results: Path) -> list[str]:
    """The words that point a command at these results."""
    return ["--results", str(results)]


def sweep_again(folder: "SweepFolder", *options: str) -> str:
    """The command that last trained the sweep, for all its stored studies, with further options."""
    words = ["fairtune", "sweep", "SWEEP_FILE", "--name", folder.name]
    with suppress(InputError, IndexError, ValueError):
        words = shlex.split(read_launches(folder)[-1].command) or words
        named = {word for before, word in pairwise(words) if before == "--study"}
        for name, study in folder.manifest().studies.items() if named else ():
            words += [] if name in named or study.best_of else ["--study", name]
    return shlex.join([*words, *options, *results_option(folder.path.parent)])


def remedy_for_table(folder: "SweepFolder", table: str, is_there: bool) -> str:
    """What to do about the table `runs`, `counts` or `curves`, when it is damaged or missing."""
    if table == "curves":
        return "Restore it from a copy, or delete it, which loses only the curves"
    options = ["--retry-failed"] if table == "counts" else []
    first = "delete it and " if is_there else ""
    return (
        f"Restore it from a copy, or {first}train its runs again: {sweep_again(folder, *options)}"
    )


def remedy_for_moved_file(folder: "SweepFolder") -> str:
    """What to do when a file that the sweep read is no longer where it was."""
    return (
        "Put it back or, if it has moved, name its new place in the sweep file or the command, "
        f"and run that again, which trains nothing anew: {sweep_again(folder)}"
    )
