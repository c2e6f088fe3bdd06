"""Lets a stack import a few of the host's packages, without seeing the others."""

import contextlib
import hashlib
from pathlib import Path

from distbench.system.cache import cache_dir
from distbench.system.paths import PACKAGE


def bridge(*others: Path) -> Path:
    """Returns a folder for a stack's PYTHONPATH, with links to distbench and to the package folders in `others`."""
    packages = (PACKAGE, *others)
    folder = cache_dir() / "bridges" / hashlib.sha256(repr(packages).encode()).hexdigest()[:8]
    folder.mkdir(parents=True, exist_ok=True)
    for package in packages:
        with contextlib.suppress(FileExistsError):
            (folder / package.name).symlink_to(package)
    return folder
