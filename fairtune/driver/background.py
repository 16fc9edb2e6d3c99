"""Making calls in order on a thread of their own, so that the caller never waits for one."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def in_background(name: str) -> Iterator[Callable[[Callable[[], object]], None]]:
    """Yield a function that queues a call, and raises what an earlier one raised.

    The block's end waits for all of them.
    """
    pending: deque[Future[object]] = deque()
    lock = threading.Lock()
    with ThreadPoolExecutor(1, name) as thread:

        def later(call: Callable[[], object]) -> None:
            with lock:
                while pending and pending[0].done():
                    pending.popleft().result()
                pending.append(thread.submit(call))

        yield later
    for each in pending:
        each.result()
