"""Keeps two commands from losing each other's changes to a results folder."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

from distbench.system.cache import cache_dir
from distbench.system.files import locked


@contextlib.contextmanager
def updating(results: Path) -> Iterator[None]:
    """Held from reading a shared file to writing it, so that two commands lose nothing of each other's."""
    with locked(cache_dir() / "locks" / hashlib.sha256(bytes(results.resolve())).hexdigest()[:16]):
        yield
