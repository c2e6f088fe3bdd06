"""A folder of the user's own TensorFlow wheels, as a track. Builds of one version are ordered by modification time."""

import hashlib
import zipfile
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from distbench.core.errors import StackError
from distbench.core.stack_names import SHORT_HASH, TENSORFLOW, Stack, line_name, order
from distbench.stacks.index import fits_here
from distbench.stacks.locks import is_tensorflow


def wheels_in(folder: Path, known: Iterable[Stack]) -> list[Stack]:
    """A stack for each TensorFlow wheel in `folder` that this Python can install, oldest first.

    Direct subfolders are searched too, since builds of one version have the same file name.
    """
    files = sorted(file for pattern in ("*.whl", "*/*.whl") for file in folder.glob(pattern) if _version(file))
    if not files:
        raise StackError(f"{folder} is no git repository, and has no TensorFlow wheel that this Python can install")
    known = list(known)
    stacks = {each.name: each for each in (_stack(file, folder, known) for file in files)}
    return [stacks[name] for name in sorted(stacks, key=order)]


def wheel(file: Path, known: Iterable[Stack]) -> Stack:
    """The stack of one TensorFlow wheel."""
    if not _version(file):
        raise StackError(f"{file} is not a TensorFlow wheel that this Python can install")
    return _stack(file, file.resolve().parent, list(known))


def _version(file: Path) -> Version | None:
    """The wheel's version, or None unless it is a TensorFlow wheel that this Python can install."""
    if not fits_here(file.name):
        return None
    name, version, *_ = parse_wheel_filename(file.name)
    return version if is_tensorflow(name) else None


def _stack(file: Path, folder: Path, known: list[Stack]) -> Stack:
    """A wheel's stack. If `known` has the same contents, it keeps that name, so a wheel may be copied or moved."""
    version, suffix = _version(file), f".h{digest_of(file)}"
    assert version is not None
    date = datetime.fromtimestamp(file.stat().st_mtime, UTC)
    track = f"{TENSORFLOW}@{line_name(folder.resolve().name)}"
    name = f"{track}-{version.public}+{date:%Y%m%d%H%M%S}{suffix}"
    if same := next((each for each in known if each.source and each.name.endswith(suffix)), None):
        return Stack(same.name, "", "", same.date, same.track, source=str(file.resolve()))
    return Stack(name, "", "", date.isoformat(timespec="seconds"), track, source=str(file.resolve()))


def digest_of(file: Path) -> str:
    """A short hash of a wheel's contents. It uses the archive's checksums, to avoid reading large wheels in full."""
    try:
        with zipfile.ZipFile(file) as archive:
            entries = [(each.filename, each.file_size, each.CRC) for each in archive.infolist()]
    except (OSError, zipfile.BadZipFile) as error:
        raise StackError(f"{file} cannot be read as a wheel: {error}") from None
    return hashlib.sha256(repr(entries).encode()).hexdigest()[:SHORT_HASH]
