"""Records the files that a workload reads, so that its results are not reused once one of them has changed."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Stamps = dict[str, str]
"""The `stamp` of each file or folder, by its path."""

_EVENTS = frozenset(["open", "os.listdir", "os.scandir"])


def stamp(path: str) -> str:
    """A string that changes with a file's size or modification time, or with the names in a folder."""
    try:
        if Path(path).is_dir():
            return repr(sorted(each.name for each in Path(path).iterdir()))
        status = Path(path).stat()
    except (OSError, ValueError):
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns}"


def watch_reading(ignored: Iterable[Path]) -> Stamps:
    """Starts to record the files and folders that this process reads, and returns the dict that it keeps filling.

    It sees what Python opens, but not what TensorFlow's kernels open. Python's own installation, the system's virtual
    files and the `ignored` folders are left out.
    """
    stamps: Stamps = {}
    folders = (sys.prefix, sys.base_prefix, "/proc", "/sys", "/dev", *ignored)
    prefixes = tuple(f"{each}{os.sep}" for each in folders)

    def audit_hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or not isinstance(arguments[0], str | bytes | os.PathLike):
            return
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT):
            return
        name = os.fsdecode(arguments[0])
        if event != "open" and "importlib" in sys._getframe(1).f_code.co_filename:  # a search for a module
            return
        path = str(Path(name).absolute())
        if path.endswith(".pyc"):  # Python opens no source while its bytecode is up to date
            with contextlib.suppress(ValueError):
                path = importlib.util.source_from_cache(path)
        if not (path in stamps or f"{path}{os.sep}".startswith(prefixes) or "__pycache__" in path):
            # Stamping a folder lists it, which calls this hook again. The placeholder stops that recursion.
            stamps[path] = ""
            stamps[path] = stamp(path)

    sys.addaudithook(audit_hook)
    return stamps
