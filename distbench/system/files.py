"""Writes and locks files safely, also on a full disk or on NFS."""

import contextlib
import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from distbench.core.errors import DiskFull

# A disk with less free space than this counts as full.
_NEARLY_FULL_BYTES = 2**20


def write_atomically(path: Path, content: str | bytes) -> None:
    """Writes a file so that a reader sees all of the old content or all of the new, even after a power cut."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno in DiskFull.ERRNOS:
            raise DiskFull(path.parent) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


def refresh_nfs_listing(folder: Path) -> None:
    """Lists a folder and its subfolders, so that files which another node has just written become visible.

    NFS remembers for up to a minute that a file was missing, unless its folder is listed.
    """
    for _ in os.walk(folder):
        pass


def require_room(*folders: Path) -> None:
    """Raises DiskFull if the disk of any of these folders is nearly full."""
    for folder in folders:
        usage = shutil.disk_usage(folder)
        if usage.free < min(_NEARLY_FULL_BYTES, usage.total):  # some network disks report no size at all
            raise DiskFull(folder)


@contextlib.contextmanager
def locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[int]:
    """Holds a lock on a file, which is created if necessary, and yields its descriptor.

    A child process that is given the descriptor keeps the lock even if this process is killed.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+") as file:
        fcntl.flock(file, mode)
        yield file.fileno()
