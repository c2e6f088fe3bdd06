"""Puts a finished site in place, without harming what else is in its folder."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from distbench.core.errors import DistbenchError
from distbench.system.files import write_atomically

# This file marks a folder as a site that distbench made, and lists the entries that distbench put there.
MARKER = ".distbench-site"
_WORK_FOLDER = ".distbench-building"


@contextlib.contextmanager
def replacing(output: Path) -> Iterator[Path]:
    """Yields an empty folder to build in. Its content replaces the old site only if the block raises no error.

    The entries are swapped one by one, because `output` itself may be a mount point or hold a CNAME file or a .git.
    """
    if output.exists() and not output.is_dir():
        raise DistbenchError(f"{output} is a file; give --output a folder")
    output.mkdir(parents=True, exist_ok=True)
    with _locked(output):
        marker, work = output / MARKER, output / _WORK_FOLDER
        if not marker.is_file() and any(entry != work for entry in output.iterdir()):
            raise DistbenchError(
                f"{output} is not empty and distbench did not make it, so it is left alone; "
                "give --output a new or empty folder"
            )
        shutil.rmtree(work, ignore_errors=True)  # left by a publish that was killed
        try:
            for name in ("new", "old"):
                (work / name).mkdir(parents=True)
            yield work / "new"
            _swap(work, output)
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _swap(work: Path, output: Path) -> None:
    """Moves the old site's entries out of `output` and the new ones in, and leaves all other entries alone."""
    marker = output / MARKER
    present = {entry.name for entry in output.iterdir()}
    ours = present.intersection(marker.read_text("utf-8", "replace").splitlines() if marker.is_file() else ())
    new = {entry.name for entry in (work / "new").iterdir()}
    if taken := sorted((new & present) - ours):
        raise DistbenchError(f"distbench did not make {output / taken[0]}, and needs that name; move it away")
    write_atomically(marker, "\n".join(sorted(ours | new)))  # list old and new, in case the swap is interrupted
    for name in sorted(ours | new, key=lambda name: name.endswith(".html")):  # pages go last, after what they load
        if name in ours:
            (output / name).rename(work / "old" / name)
        if name in new:
            (work / "new" / name).rename(output / name)
    write_atomically(marker, "\n".join(sorted(new)))


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise DistbenchError(f"another distbench is publishing to {folder}") from None
    try:
        yield
    finally:
        os.close(descriptor)
