"""Ending a sweep on Ctrl-C or a signal, even while Ray holds the main thread in native code."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from typer import Exit

from fairtune.tuning.scheduling.recorder import wait_for_all_writes
from fairtune.views.console import say

_INTERRUPTED = 130
_SECONDS_OF_GRACE = 8
_ADVICE = "Interrupted. Finished runs are kept; run the same command to resume."


@contextmanager
def exiting_on_interrupt() -> Iterator[None]:
    """Turn an interrupt in the block into advice and exit 130, by force if it isn't heeded."""
    # Python writes a signal's number here at once, whereas handlers wait for the main thread.
    heard, told = socket.socketpair()
    told.setblocking(False)
    has_ended = threading.Event()
    watcher = threading.Thread(target=_watch, args=(heard, has_ended), name="signals", daemon=True)
    watcher.start()
    before = signal.set_wakeup_fd(told.fileno())
    try:
        yield
    except KeyboardInterrupt:
        _advise()
        raise Exit(_INTERRUPTED) from None
    finally:
        has_ended.set()
        signal.set_wakeup_fd(before)
        told.close()
        watcher.join()


def _watch(heard: socket.socket, has_ended: threading.Event) -> None:
    with heard:
        while number := heard.recv(1):
            is_ending = number[0] in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
            if is_ending and not has_ended.wait(_SECONDS_OF_GRACE):
                wait_for_all_writes()
                # On a thread, since nobody may be reading the output.
                adviser = threading.Thread(target=_advise, daemon=True)
                adviser.start()
                adviser.join(1)
                os._exit(_INTERRUPTED)


def _advise() -> None:
    # The terminal may be gone. Rich answers a closed pipe with SystemExit.
    with suppress(OSError, SystemExit):
        say(_ADVICE)
