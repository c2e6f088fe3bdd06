"""Ends a program together with everything that it has started."""

import contextlib
import os
import signal
import subprocess
from typing import Any

import psutil

_EXIT_SECONDS = 10


def end_session(leader: subprocess.Popen[Any]) -> None:
    """Ends a process that was started in a new session, and whatever it has left in that session."""
    leader.kill()
    for pid in psutil.pids():
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == leader.pid:
                os.kill(pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):  # a process that is stuck in a driver cannot be killed
        leader.wait(_EXIT_SECONDS)
