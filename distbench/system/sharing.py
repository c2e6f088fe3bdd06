"""Shares a machine among distbench commands. Any number may train or install at once, but timing runs alone.

The locks are file locks, so the kernel releases them when their process ends, even if it is killed.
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

# Commands take turns only with those that have the same value in this environment variable. Give different values to
# commands that have cores or GPUs of their own.
GROUP_VARIABLE = "DISTBENCH_TIMING_GROUP"

# After waiting this long for its turn, a command tells the user why.
_NOTICE_AFTER_SECONDS = 3.0


class _ThreadState(threading.local):
    has_turn = False
    seconds_waited = 0.0


_thread = _ThreadState()


@contextlib.contextmanager
def shared_turn() -> Iterator[None]:
    """Takes the machine's shared lock, for training or installing. It waits while another command is timing."""
    with _take_turn(fcntl.LOCK_SH):
        yield


def exclusive_turn() -> contextlib.AbstractContextManager[None]:
    """Takes the machine's exclusive lock, for timing. It waits until no other command is using the machine."""
    return _take_turn(fcntl.LOCK_EX)


def clock_without_waiting() -> float:
    """A monotonic clock in seconds, which leaves out the time that this thread has spent waiting for its turn."""
    return time.monotonic() - _thread.seconds_waited


@contextlib.contextmanager
def without_taking_turns() -> Iterator[None]:
    """Inside this context, `shared_turn` and `exclusive_turn` take no lock in this thread.

    It is for work on behalf of another process on the same machine, which may already hold the lock.
    """
    had_turn, _thread.has_turn = _thread.has_turn, True
    try:
        yield
    finally:
        _thread.has_turn = had_turn


@contextlib.contextmanager
def _take_turn(mode: int) -> Iterator[None]:
    """Holds the machine's lock in the given mode, unless this thread already has a turn."""
    with contextlib.ExitStack() as locks:
        if not _thread.has_turn:
            began, notice = time.monotonic(), threading.Timer(_NOTICE_AFTER_SECONDS, _say_waiting)
            notice.daemon = True
            notice.start()
            try:
                # A command that waits for the exclusive lock holds the gate meanwhile, so that no new training starts.
                # Otherwise overlapping trainings could keep it waiting for ever.
                with locked(_lock_path("gate")):
                    locks.enter_context(locked(_lock_path("turn"), mode))
            finally:
                notice.cancel()
            _thread.seconds_waited += time.monotonic() - began
        with without_taking_turns():
            yield


@functools.cache
def _say_waiting() -> None:
    print("Another distbench is measuring on this machine; taking turns with it, so that timing holds", file=sys.stderr)


def _lock_path(kind: str) -> Path:
    group = os.environ.get(GROUP_VARIABLE, "").encode(errors="replace").hex()[:100]
    return cache_dir() / "locks" / f"{_machine_id()}-{group}.{kind}"


@functools.cache
def _machine_id() -> str:
    """An id that is the same for all containers on a machine, and differs between nodes that share a cache."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()
