"""Shares a machine among commands: any number may train or install, but one that times has it alone.

The locks are the kernel's, so they go with their process, however that ends.
"""

import contextlib
import fcntl
import functools
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from distbench.system.cache import cache_dir
from distbench.system.files import locked

# Commands take turns only if they agree on it. It is for commands that have cores or GPUs of their own.
GROUP_VARIABLE = "DISTBENCH_TIMING_GROUP"

_PATIENCE_SECONDS = 3.0


class _Thread(threading.local):
    holds = False
    waited = 0.0


_thread = _Thread()


@contextlib.contextmanager
def busy() -> Iterator[None]:
    with _holding(fcntl.LOCK_SH):
        yield


def alone() -> contextlib.AbstractContextManager[None]:
    return _holding(fcntl.LOCK_EX)


def own_clock() -> float:
    """Seconds, less those that this thread has waited for others."""
    return time.monotonic() - _thread.waited


@contextlib.contextmanager
def on_anothers_turn() -> Iterator[None]:
    """For work that a process on the same machine may be holding the turn for."""
    held, _thread.holds = _thread.holds, True
    try:
        yield
    finally:
        _thread.holds = held


@contextlib.contextmanager
def _holding(mode: int) -> Iterator[None]:
    with contextlib.ExitStack() as held:
        if not _thread.holds:
            began, notice = time.monotonic(), threading.Timer(_PATIENCE_SECONDS, _say_waiting)
            notice.daemon = True
            notice.start()
            try:
                # One that waits to be alone keeps the gate shut, or overlapping trainings would never let it in.
                with locked(_path("gate")):
                    held.enter_context(locked(_path("turn"), mode))
            finally:
                notice.cancel()
            _thread.waited += time.monotonic() - began
        with on_anothers_turn():
            yield


@functools.cache
def _say_waiting() -> None:
    print("Another distbench is measuring on this machine; taking turns with it, so that timing holds", file=sys.stderr)


def _path(kind: str) -> Path:
    group = os.environ.get(GROUP_VARIABLE, "").encode(errors="replace").hex()[:100]
    return cache_dir() / "locks" / f"{_host()}-{group}.{kind}"


@functools.cache
def _host() -> str:
    """The same for all containers on a machine, and different for the nodes that share a cache."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()
