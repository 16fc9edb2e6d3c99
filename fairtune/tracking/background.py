"""Mirroring beside a sweep, in a process that can neither slow the driver nor outlive it."""

import json
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from fairtune.store.folder import SweepFolder
from fairtune.store.rows import Row
from fairtune.store.running import GrowingCurve
from fairtune.tracking.patience import INTERRUPTED_SECONDS, LOCAL_WORK_SECONDS

_POLL_SECONDS = 0.1


@contextmanager
def mirroring(
    folder: SweepFolder, uri: str | None, warn: Callable[[str], None]
) -> Iterator[Callable[[Sequence[Row | GrowingCurve]], None]]:
    """Keep MLflow up to date with a sweep during the block. A failure warns, once.

    Yields a function that takes stored rows and growing curves, and never waits.
    """
    process = _MirrorProcess(folder, uri, warn)
    is_interrupted = False
    try:
        yield process.hand_over
    except KeyboardInterrupt:
        is_interrupted = True
        raise
    finally:
        process.finish(is_interrupted)


class _MirrorProcess:
    """The driver's side of `follower`."""

    def __init__(self, folder: SweepFolder, uri: str | None, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._has_warned = False
        self._last_sign = time.monotonic(), LOCAL_WORK_SECONDS
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        # Through the pipe, since anyone can read a command line.
        self._outgoing.put(pickle.dumps((SweepFolder(folder.path.absolute()), uri)))
        own = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "fairtune.tracking.follower"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A library's log may quote the URI.
            stderr=subprocess.DEVNULL,
            # A request that is sent again after a lost reply would make its run twice.
            env=os.environ | own | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"},
            # Ctrl-C is the driver's to handle.
            start_new_session=True,
        )
        self._listener = threading.Thread(
            target=self._listen, args=[self._child.stdout], daemon=True
        )
        self._listener.start()
        self._sender = threading.Thread(target=self._send, args=[self._child.stdin], daemon=True)
        self._sender.start()

    def hand_over(self, rows: Sequence[Row | GrowingCurve]) -> None:
        if self._listener.is_alive():
            self._outgoing.put(pickle.dumps(list(rows)))

    def finish(self, is_interrupted: bool) -> None:
        self._outgoing.put(pickle.dumps(None))
        try:
            if is_interrupted:
                self._listener.join(INTERRUPTED_SECONDS)
            else:
                self._wait_while_it_gets_on()
            is_cut_short = self._listener.is_alive()
        finally:
            self._child.kill()
            self._outgoing.put(None)
        self._listener.join()
        self._sender.join()
        status = self._child.wait()
        if is_cut_short:
            self._warn_once("interrupted" if is_interrupted else "it doesn't answer")
        elif status:
            self._warn_once(f"the mirror's process ended with status {status}")

    def _wait_while_it_gets_on(self) -> None:
        began = time.monotonic()
        while self._listener.is_alive():
            heard, allowed = self._last_sign
            if time.monotonic() > max(began, heard) + allowed:
                return
            self._listener.join(_POLL_SECONDS)

    def _send(self, pipe: IO[bytes]) -> None:
        with suppress(BrokenPipeError), pipe:
            while (message := self._outgoing.get()) is not None:
                pipe.write(message)
                pipe.flush()

    def _listen(self, pipe: IO[bytes]) -> None:
        with pipe:
            for news in map(json.loads, pipe):
                if isinstance(news, str):
                    self._warn_once(news)
                else:
                    self._last_sign = time.monotonic(), news

    def _warn_once(self, problem: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._warn(
                f"MLflow is behind the stored results ({problem}); "
                "if it stays so, `fairtune sync` catches it up"
            )
