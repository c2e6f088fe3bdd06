"""A folder of result files. Any of them may lie in the folder's archive, and a loose one counts ahead of that."""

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

ENDING = ".jsonl"
ARCHIVE = "packed.tar.xz"

# A record has 10 to 30 kB, and about 1 kB more for each epoch. A stack's full tier has 2 MB.
MOST_FILE_BYTES = 32 * 10**6
MOST_ARCHIVE_BYTES = 512 * 10**6

_ARCHIVES_KEPT = 64


def read_limited(path: str | Path) -> bytes:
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
    """Renames a file that cannot be read, and never onto an earlier one."""
    aside, count = path.with_suffix(".unreadable"), 1
    while aside.exists():
        aside, count = path.with_suffix(f".{count + 1}.unreadable"), count + 1
    return path.rename(aside)


def keep_superseded(path: Path, data: bytes) -> None:
    write_atomically(path.with_suffix(f".{hashlib.sha256(data).hexdigest()[:8]}.superseded"), data)


class RecordFolder:
    def __init__(self, folder: Path, problems: list[str]) -> None:
        self.folder, self._problems = folder, problems

    def names(self) -> list[str]:
        return sorted({*self._loose(), *self.packed()})

    def read(self, name: str) -> bytes | None:
        try:
            return read_limited(f"{self.folder}/{name}")  # Path objects would cost as much as the parsing
        except FileNotFoundError:
            return self.packed().get(name)

    def pack(self, readable: set[str]) -> int:
        """Returns how many files it took in. They go only once the archive is safely written."""
        loose: dict[str, bytes] = {}
        for name in readable.intersection(self._loose()):
            with contextlib.suppress(RecordError, FileNotFoundError):
                loose[name] = read_limited(self.folder / name)
        archive, packed = self.folder / ARCHIVE, self.packed()
        if len(loose) < (1 if packed else 2) or sum(map(len, (packed | loose).values())) > MOST_ARCHIVE_BYTES // 2:
            return 0
        if archive.exists() and not packed:
            set_aside(archive)
        write_atomically(archive, _archive(packed | loose))
        for name, data in loose.items():
            if self.read(name) == data:  # a run may have written it anew
                (self.folder / name).unlink(missing_ok=True)
        return len(loose)

    def _loose(self) -> list[str]:
        try:
            return [name for name in os.listdir(self.folder) if name.endswith(ENDING)]  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def packed(self) -> dict[str, bytes]:
        archive = self.folder / ARCHIVE
        try:
            status = archive.stat()
            return _unpacked(archive, (status.st_ino, status.st_size, status.st_mtime_ns))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, EOFError, lzma.LZMAError, tarfile.TarError, RecordError) as error:
            if (problem := f"{archive} cannot be read: {error}") not in self._problems:
                self._problems.append(problem)
            return {}


def _archive(files: dict[str, bytes]) -> bytes:
    """The same files always give the same bytes, so version control sees no change."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:xz") as archive:
        for name, data in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@functools.lru_cache(_ARCHIVES_KEPT)
def _unpacked(path: Path, stamp: object) -> dict[str, bytes]:
    files = {}
    with lzma.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.size > MOST_FILE_BYTES:
                raise RecordError(f"a file in it is larger than the limit of {MOST_FILE_BYTES // 10**6} MB")
            if member.offset > MOST_ARCHIVE_BYTES:
                raise RecordError(f"it holds more than the limit of {MOST_ARCHIVE_BYTES // 10**6} MB")
            name = member.name.rpartition("/")[2]
            if member.isfile() and name.endswith(ENDING) and (content := archive.extractfile(member)):
                files[name] = content.read()
        stream.read(MOST_FILE_BYTES)  # its checksum comes last
    return files
