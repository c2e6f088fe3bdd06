"""Keeps two commands from losing each other's changes to a results folder."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

from distbench.system.cache import cache_dir
from distbench.system.files import locked


@contextlib.contextmanager
def results_lock(results: Path) -> Iterator[None]:
    """Locks a results folder. Hold the lock from reading a shared file until it is written back."""
    with locked(cache_dir() / "locks" / hashlib.sha256(bytes(results.resolve())).hexdigest()[:16]):
        yield
