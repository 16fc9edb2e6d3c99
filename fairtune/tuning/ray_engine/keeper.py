"""The parent of the Ray processes that a sweep starts, run as a module with a command.

It runs a command that leaves processes behind, and kills all below it when its standard input
ends. The kernel closes that pipe however the driver dies, so nothing outlives a driver, not even
what a trainer started. It never imports Ray.
"""

import ctypes
import json
import os
import select
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_END = 3
_SECONDS_TO_START = 120

# Ray's session folder and a socket's name take the rest.
_LONGEST_FOLDER = 28


def folder_for_sockets() -> str:
    """Ray's usual temporary folder, or /tmp where that is too long, as a batch job's often is."""
    usual = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    return usual if len(os.fsencode(usual)) <= _LONGEST_FOLDER else "/tmp"


@contextmanager
def kept(command: Sequence[str], environment: Mapping[str, str]) -> Iterator[Callable[[], str]]:
    """Run a command under a keeper. What it starts ends with the block, or with this process.

    Yields a function that waits for the command and gives its output. If the command fails, that
    raises a `ChildProcessError` with the output's last line.
    """
    keeper = subprocess.Popen(
        # With -P, a file in the working folder can't stand in for a module.
        [sys.executable, "-Pm", __name__, *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, **environment},
        # Ctrl-C is for the driver alone, which has results to store first.
        start_new_session=True,
    )

    def output() -> str:
        assert keeper.stdout
        if not select.select([keeper.stdout], [], [], _SECONDS_TO_START)[0]:
            raise ChildProcessError(f"no answer within {_SECONDS_TO_START} s")
        status, text = json.loads(keeper.stdout.readline() or '[1, ""]')
        if status:
            raise ChildProcessError(text.strip().rpartition("\n")[2][:500] or "its process ended")
        return str(text)

    try:
        yield output
    finally:
        with suppress(subprocess.TimeoutExpired):
            keeper.communicate(timeout=_SECONDS_TO_END)


def main() -> None:
    """Run the command, print its status and output as JSON, and wait for the driver's end."""
    # Orphans then pass to this process instead of to init, however they have detached themselves.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    # A file, since what the command leaves behind would hold a pipe open.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        command = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        threading.Thread(target=_end_with_the_driver).start()
        status = command.wait()
        log.seek(0)
        with suppress(BrokenPipeError):
            print(json.dumps([status, log.read()]), flush=True)


def _end_with_the_driver() -> None:
    sys.stdin.buffer.read()
    while below := psutil.Process().children(recursive=True):
        for process in below:
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(below, timeout=0.05)
    os._exit(0)


if __name__ == "__main__":
    main()
