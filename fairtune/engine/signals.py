"""SIGTERM as Ctrl-C, since that is how a scheduler or a container asks a sweep to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """Have SIGTERM raise `KeyboardInterrupt` in the block."""
    with keeping_sigterm_handler():
        if _is_main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        yield


@contextmanager
def keeping_sigterm_handler() -> Iterator[None]:
    """Put SIGTERM's handler back after the block. `ray.init` and `ray.shutdown` both replace it."""
    before = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if _is_main_thread():
            signal.signal(signal.SIGTERM, before or signal.SIG_DFL)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
