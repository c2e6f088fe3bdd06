"""Reads and packs a folder of result files.

A file is either loose in the folder or packed in the folder's archive. If it is both, the loose one counts.
"""

import contextlib
import functools
import hashlib
import io
import lzma
import os
import tarfile
from pathlib import Path

from distbench.core.errors import RecordError
from distbench.system.files import write_atomically

RECORD_SUFFIX = ".jsonl"
ARCHIVE = "packed.tar.xz"

# These limits are far above real sizes. A record takes 10 to 30 kB, and about 1 kB more for each epoch. The full tier
# of one stack takes 2 MB.
MOST_FILE_BYTES = 32 * 10**6
MOST_ARCHIVE_BYTES = 512 * 10**6

_ARCHIVE_CACHE_SIZE = 64


def read_limited(path: str | Path) -> bytes:
    """Reads a whole file.

    Raises RecordError if it is too large or unreadable, and FileNotFoundError if it is missing.
    """
    try:
        with io.FileIO(path) as file:
            if os.fstat(file.fileno()).st_size > MOST_FILE_BYTES:
                raise RecordError(f"it is larger than the limit of {MOST_FILE_BYTES // 10**6} MB")
            return file.readall()
    except FileNotFoundError:
        raise
    except OSError as error:
        raise RecordError(error.strerror) from None


def set_aside(path: Path) -> Path:
    """Renames an unreadable file to *.unreadable, without overwriting an earlier one, and returns its new path."""
    aside, count = path.with_suffix(".unreadable"), 1
    while aside.exists():
        aside, count = path.with_suffix(f".{count + 1}.unreadable"), count + 1
    return path.rename(aside)


def keep_superseded(path: Path, data: bytes) -> None:
    """Saves `data` beside `path` as a *.superseded backup, which is named after a hash of its content."""
    write_atomically(path.with_suffix(f".{hashlib.sha256(data).hexdigest()[:8]}.superseded"), data)


class RecordFolder:
    """The loose and the packed result files of one folder. An unreadable archive is reported in `problems`."""

    def __init__(self, folder: Path, problems: list[str]) -> None:
        self.folder, self._problems = folder, problems

    def names(self) -> list[str]:
        return sorted({*self._loose_names(), *self.packed()})

    def read(self, name: str) -> bytes | None:
        """Returns a file's content, whether it is loose or packed, or None if there is no such file."""
        try:
            return read_limited(f"{self.folder}/{name}")  # building a Path would cost as much as parsing the file
        except FileNotFoundError:
            return self.packed().get(name)

    def pack(self, readable: set[str]) -> int:
        """Moves the loose files that `readable` names into the archive, and returns how many it moved.

        They are deleted only once the archive is safely written. Nothing is packed if the archive would hold just one
        file, or more than half of its size limit.
        """
        loose: dict[str, bytes] = {}
        for name in readable.intersection(self._loose_names()):
            with contextlib.suppress(RecordError, FileNotFoundError):
                loose[name] = read_limited(self.folder / name)
        archive, packed = self.folder / ARCHIVE, self.packed()
        if len(loose) < (1 if packed else 2) or sum(map(len, (packed | loose).values())) > MOST_ARCHIVE_BYTES // 2:
            return 0
        if archive.exists() and not packed:
            set_aside(archive)
        write_atomically(archive, _build_archive(packed | loose))
        for name, data in loose.items():
            if self.read(name) == data:  # a run may have rewritten it in the meantime
                (self.folder / name).unlink(missing_ok=True)
        return len(loose)

    def _loose_names(self) -> list[str]:
        try:
            return [name for name in os.listdir(self.folder) if name.endswith(RECORD_SUFFIX)]  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def packed(self) -> dict[str, bytes]:
        """The content of each file in the archive, by name. It is empty if the archive is missing or unreadable."""
        archive = self.folder / ARCHIVE
        try:
            status = archive.stat()
            return _read_archive(archive, (status.st_ino, status.st_size, status.st_mtime_ns))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, EOFError, lzma.LZMAError, tarfile.TarError, RecordError) as error:
            if (problem := f"{archive} cannot be read: {error}") not in self._problems:
                self._problems.append(problem)
            return {}


def _build_archive(files: dict[str, bytes]) -> bytes:
    """Builds a .tar.xz archive. The same files always give the same bytes, so version control sees no change."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:xz") as archive:
        for name, data in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@functools.lru_cache(_ARCHIVE_CACHE_SIZE)
def _read_archive(path: Path, stamp: object) -> dict[str, bytes]:
    """Reads the result files in an archive. `stamp` is only a cache key, so that a changed archive is read again."""
    files = {}
    with lzma.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.size > MOST_FILE_BYTES:
                raise RecordError(f"a file in it is larger than the limit of {MOST_FILE_BYTES // 10**6} MB")
            if member.offset > MOST_ARCHIVE_BYTES:
                raise RecordError(f"it holds more than the limit of {MOST_ARCHIVE_BYTES // 10**6} MB")
            name = member.name.rpartition("/")[2]
            if member.isfile() and name.endswith(RECORD_SUFFIX) and (content := archive.extractfile(member)):
                files[name] = content.read()
        stream.read(MOST_FILE_BYTES)  # read on to the end, where the checksum is verified
    return files
