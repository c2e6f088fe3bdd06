"""Ends a search at its time limit, whatever it is waiting for."""

import contextlib
import signal
from collections.abc import Iterator
from typing import NoReturn


class TimeIsUp(BaseException):
    """Like KeyboardInterrupt, it is not an error, and nothing that handles errors should catch it."""


def _time_is_up(*_: object) -> NoReturn:
    raise TimeIsUp


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Leaves the block after this many seconds. SIGTERM, as from a scheduler, interrupts it as Ctrl-C does."""
    handlers = {signal.SIGALRM: _time_is_up, signal.SIGTERM: signal.default_int_handler}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        with contextlib.suppress(TimeIsUp):
            signal.setitimer(signal.ITIMER_REAL, seconds)
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in before.items():
            signal.signal(number, handler)
