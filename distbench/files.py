"""Where distbench keeps things on the host, and how it writes them."""

import os
import uuid
from pathlib import Path

import platformdirs

from distbench.sources import PACKAGE


def cache_dir() -> Path:
    return Path(os.environ.get("DISTBENCH_CACHE") or platformdirs.user_cache_dir("distbench")).resolve()


def checkout_dir() -> Path | None:
    """The source checkout that distbench runs from, if it does not run from a wheel."""
    return None if (PACKAGE / "benchmarks").is_dir() else PACKAGE.parent


def builtin_dir() -> Path:
    return (checkout_dir() or PACKAGE) / "benchmarks"


def site_sources() -> Path:
    return (checkout_dir() or PACKAGE) / "site"


def write_atomically(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, never a part, also after a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("w", encoding="utf-8") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
