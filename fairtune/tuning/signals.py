"""SIGTERM and SIGHUP as Ctrl-C: a scheduler, a container or a closing terminal stops a sweep."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    """Have SIGTERM and SIGHUP raise `KeyboardInterrupt` in the block."""
    with keeping_sigterm_handler(), ExitStack() as stack:
        if _is_main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            # Under nohup it is ignored, and stays so.
            if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
                stack.callback(signal.signal, signal.SIGHUP, signal.SIG_DFL)
                signal.signal(signal.SIGHUP, _interrupt_once)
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


def _interrupt_once(number: int, frame: object) -> None:
    # The shell and the kernel each send one, and the second would cut the storing short.
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
