"""Temporary folders for weights and data. They can hold gigabytes, so any that a killed command left are removed."""

import contextlib
import fcntl
import functools
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from distbench.system.files import locked

_PREFIX = "distbench-scratch-"
_IN_USE = ".in-use"


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yields an empty folder, and removes it afterwards. A locked marker file shows others that it is in use."""
    _clear_abandoned()
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        with locked(folder / ".new"):
            # The marker gets its name only once it is locked, or another command could take it for abandoned.
            (folder / ".new").rename(folder / _IN_USE)
            (folder / "files").mkdir()
            yield folder / "files"


@functools.cache
def _clear_abandoned() -> None:
    """Removes the scratch folders whose marker nobody has locked. It runs once in each process."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), (folder / _IN_USE).open("r+") as marker:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)
