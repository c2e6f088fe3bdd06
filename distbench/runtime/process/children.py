"""Starts and ends a job's processes, so that none outlives it."""

import contextlib
import ctypes
import multiprocessing
import os
import resource
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

LINUX = sys.platform == "linux"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36

# System libraries on macOS are not safe to use after a fork.
CONTEXT: Any = multiprocessing.get_context("fork" if LINUX else "spawn")


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent ends, on Linux.

    `end_orphans` can then find whatever a workload has started, even in a session of its own.
    """
    if LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    """Asks the kernel to kill this process when its parent ends, on Linux."""
    if LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


@contextlib.contextmanager
def running(target: Callable[..., None], *arguments: object, context: Any = CONTEXT) -> Iterator[Any]:
    """Runs `target` in a child process and yields that process. On exit, it kills the child's whole process group."""
    process = context.Process(target=_run, args=(target, *arguments))
    process.start()
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()


def _run(target: Callable[..., None], *arguments: object) -> None:
    os.setpgid(0, 0)  # a group of its own, so that whatever the workload starts is killed with it
    die_with_parent()
    if LINUX:
        with contextlib.suppress(OSError):  # if memory runs out, the kernel should kill this process first
            Path("/proc/self/oom_score_adj").write_text("1000")
    target(*arguments)
    # Wait to be killed. Other workers may still need this one, and TensorFlow's threads can block an orderly exit.
    while True:
        signal.pause()


def end_orphans() -> None:
    """Kills all remaining children of this process, including those that it adopts meanwhile."""
    while orphans := [int(stat.parent.name) for stat in Path("/proc").glob("[0-9]*/stat") if _is_child(stat)]:
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _status(stat: Path) -> list[str]:
    """The fields of a /proc/PID/stat file after the name: the state, the parent's id and so on.

    The list is empty if the process is gone, or if the system has no /proc.
    """
    try:
        return stat.read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return []


def _is_child(stat: Path) -> bool:
    return _status(stat)[1:2] == [str(os.getpid())]


def is_stopped(pid: int) -> bool:
    """Whether a signal or a debugger has suspended the process."""
    return _status(Path(f"/proc/{pid}/stat"))[:1] in (["T"], ["t"])


def native_threads(pid: int) -> str:
    """Lists a process's threads and where in the kernel each is waiting, such as in a GPU's driver.

    This helps to explain a hang, since Python's tracebacks do not show TensorFlow's own threads.
    """
    waits: Counter[str] = Counter()
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(OSError):
            name, place = ((task / part).read_text(errors="replace").strip() for part in ("comm", "wchan"))
            waits[name if place == "0" else f"{name}, in {place}"] += 1
    return "".join(f"  {count} x {wait}\n" for wait, count in sorted(waits.items()))


def has_had_children() -> bool:
    """Whether this process has started another one, whether that still runs or has ended."""
    if not hasattr(os, "waitid"):  # macOS has it only from Python 3.13 on
        return True
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss > 0
    return True
