"""Short hashes of files and of text."""

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's content, or "unreadable". The file is read again only if it has changed."""
    try:
        status = path.stat()
        return _content_digest(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except OSError:
        return "unreadable"


@functools.cache
def _content_digest(path: Path, stamp: object) -> str:
    """Hashes the file. `stamp` is only part of the cache's key, so that a changed file misses the cache."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def text_digest(parts: Iterable[str]) -> str:
    """A short hash of a sequence of strings. Stored versions are made with it, so its result must never change."""
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:16]


def names_digest(*names: str) -> str:
    """A short hash of some names. Ids and the site's addresses are made with it, so its result must never change."""
    return hashlib.sha256(repr(tuple(map(str, names))).encode()).hexdigest()[:8]
