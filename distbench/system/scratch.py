"""Temporary folders for weights and data. They can hold gigabytes, so those of a killed command are cleared too."""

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
    _clear_abandoned()
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        with locked(folder / ".new"):
            (folder / ".new").rename(folder / _IN_USE)  # so that it is never seen before it is locked
            (folder / "files").mkdir()
            yield folder / "files"


@functools.cache
def _clear_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError), (folder / _IN_USE).open("r+") as marker:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)
