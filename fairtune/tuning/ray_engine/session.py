"""This process's connection to Ray, as a driver."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray

from fairtune.tuning.signals import keeping_sigterm_handler


@contextmanager
def ray_session(address: str, **options: Any) -> Iterator[None]:
    """Connect to Ray for the block, with Ray's logs and warnings off."""
    with _quiet():
        try:
            with keeping_sigterm_handler():
                _connect(address, options)
            yield
        finally:
            with keeping_sigterm_handler():
                ray.shutdown()


def _connect(address: str, options: dict[str, Any]) -> None:
    try:
        ray.init(address, log_to_driver=False, configure_logging=False, **options)
    except SystemExit as ending:
        # From the handler of SIGTERM that `ray.init` has just put in place.
        if ending.code == signal.SIGTERM:
            raise KeyboardInterrupt from None
        raise


@contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("ray")
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"ray(\.|$)")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        yield
