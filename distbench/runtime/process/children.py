"""Starts and ends a job's processes, so that none outlives it."""

import contextlib
import ctypes
import multiprocessing
import os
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
    """What a workload starts then stays among this process's children, even in a session of its own."""
    if LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    if LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


@contextlib.contextmanager
def running(target: Callable[..., None], *arguments: object) -> Iterator[Any]:
    process = CONTEXT.Process(target=_run, args=(target, *arguments))
    process.start()
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.join()


def _run(target: Callable[..., None], *arguments: object) -> None:
    os.setpgid(0, 0)  # so that whatever the workload starts ends with it
    die_with_parent()
    if LINUX:
        with contextlib.suppress(OSError):  # when memory runs out, let the kernel take this job alone
            Path("/proc/self/oom_score_adj").write_text("1000")
    target(*arguments)
    while True:  # other workers may still need this one, and TensorFlow's threads can block an orderly exit
        signal.pause()


def end_orphans() -> None:
    while orphans := [int(stat.parent.name) for stat in Path("/proc").glob("[0-9]*/stat") if _is_child(stat)]:
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _status(stat: Path) -> list[str]:
    """A process's state, its parent and so on. Nothing if it is gone, or the system has no /proc."""
    try:
        return stat.read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return []


def _is_child(stat: Path) -> bool:
    return _status(stat)[1:2] == [str(os.getpid())]


def is_stopped(pid: int) -> bool:
    return _status(Path(f"/proc/{pid}/stat"))[:1] in (["T"], ["t"])


def native_threads(pid: int) -> str:
    """Python cannot show TensorFlow's own threads. The kernel can say where each waits, as in a GPU's driver."""
    waits: Counter[str] = Counter()
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with contextlib.suppress(OSError):
            name, place = ((task / part).read_text(errors="replace").strip() for part in ("comm", "wchan"))
            waits[name if place == "0" else f"{name}, in {place}"] += 1
    return "".join(f"  {count} x {wait}\n" for wait, count in sorted(waits.items()))
