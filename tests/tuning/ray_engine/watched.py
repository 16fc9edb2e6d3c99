"""The `fairtune` command, which notes what its process still holds as Python begins to exit."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

_PROGRAM = """
import json, pathlib, sys, threading
from fairtune.cli.app import main
notes = pathlib.Path(sys.argv.pop(1))
try:
    main()
finally:
    threads = [thread.name for thread in threading.enumerate()]
    notes.write_text(json.dumps({"threads": threads, "modules": list(sys.modules)}))
"""


def watched_command(notes, *arguments):
    return [sys.executable, "-c", _PROGRAM, *map(str, [notes, *arguments])]


def left_at_exit(notes):
    return SimpleNamespace(**json.loads(Path(notes).read_text()))
