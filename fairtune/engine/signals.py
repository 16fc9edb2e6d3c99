"""SIGTERM as Ctrl-C, since that is how a scheduler or a container asks a sweep to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # `ray.init` would put a plain exit in its place, and an abort 3 s later on top.
        with (
            patch("ray._private.utils.set_sigterm_handler"),
            patch("ray._private.ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
        ):
            yield
    finally:
        signal.signal(signal.SIGTERM, before or signal.SIG_DFL)
