"""A copy-on-write view of the file system, in which a user's script sees its own changes while the real files stay.

Whatever is written to /a/b goes to ROOT/a/b. This module only maps paths. `distbench.runtime.programs.redirecting`
makes the functions that take a path use it.
"""

import contextlib
import errno
import os
import pickle
import shutil
from collections.abc import Iterable
from pathlib import Path

_REMOVED = "removed"


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


class Shadow:
    def __init__(self, root: Path, untouched: Iterable[Path]) -> None:
        """The folders in `untouched` are written for real."""
        self._root = root
        self._untouched = tuple(f"{each}{os.sep}" for each in untouched)
        self._removed: set[Path] = set()
        self.changes = 0
        """How often something has been written or removed since the last `reset`."""

    def reset(self) -> None:
        """Forgets every change."""
        shutil.rmtree(self._root, ignore_errors=True)
        self._removed, self.changes = set(), 0

    def save(self, folder: Path) -> None:
        """Keeps the changes so far in a new folder, for `restore`."""
        folder.mkdir()
        if self._root.exists():
            shutil.copytree(self._root, folder / "files", symlinks=True, copy_function=os.link)
        (folder / _REMOVED).write_bytes(pickle.dumps(self._removed))

    def restore(self, folder: Path) -> None:
        """Adds the changes that `save` has kept to those made so far."""
        for path in pickle.loads((folder / _REMOVED).read_bytes()) - self._removed:
            self._discard(path)
        for saved in sorted((folder / "files").rglob("*")):
            copy = self._root / saved.relative_to(folder / "files")
            if saved.is_dir() and not saved.is_symlink():
                copy.mkdir(parents=True, exist_ok=True)
            else:
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.unlink(missing_ok=True)
                os.link(saved, copy, follow_symlinks=False)
        self.changes += 1

    def covers(self, name: str) -> bool:
        """Whether a change to this path goes to the shadow."""
        return bool(name) and self._path(name) is not None

    def _path(self, name: str) -> Path | None:
        """The absolute path that the script means, or None if it is untouched. A URL counts as a path."""
        path = Path(os.path.abspath(f"/{name}" if "://" in name else name))  # noqa: PTH100  (it must follow no link)
        if path.is_relative_to(self._root):
            return "/" / path.relative_to(self._root)
        return None if f"{path}{os.sep}".startswith(self._untouched) else path

    def _copy_of(self, path: Path) -> Path:
        return self._root / path.relative_to("/")

    def _is_removed(self, path: Path) -> bool:
        return bool(self._removed) and not self._removed.isdisjoint([path, *path.parents])

    def _is_real_folder(self, path: Path) -> bool:
        return os.path.isdir(path) and not self._is_removed(path)  # noqa: PTH112

    def reading(self, name: str) -> str:
        """Where to read a file or to look it up."""
        if not (self.changes and name and (path := self._path(name))):
            return name
        if os.path.lexists(copy := self._copy_of(path)):
            return str(path) if copy.is_dir() and not copy.is_symlink() and self._is_real_folder(path) else str(copy)
        if self._is_removed(path):
            return str(copy)
        return str(path) if Path(name).absolute().is_relative_to(self._root) else name

    def reading_prefix(self, name: str) -> str:
        """Like `reading`, for a folder or a checkpoint that native code reads as a whole."""
        if self.changes and name and (path := self._path(name)):
            copy = self._copy_of(path)
            if copy.exists() or Path(f"{copy}.index").exists():
                return str(copy)
        return self.reading(name)

    def listing(self, name: str) -> list[str]:
        """The names in a folder."""
        path = self._path(name) if self.changes else None
        if not (path and self._is_real_folder(path)):
            return os.listdir(self.reading(name))  # noqa: PTH208
        names = [each.name for each in path.iterdir() if each not in self._removed]
        with contextlib.suppress(FileNotFoundError):
            names += [each.name for each in self._copy_of(path).iterdir()]
        return list(dict.fromkeys(names))

    def writing(self, name: str, *, keep: bool = False, parents: bool = False) -> str:
        """Where to write a file. With `keep`, its content is there. With `parents`, its folder need not exist."""
        if not (name and (path := self._path(name))):
            return name
        copy = self._copy_of(path)
        if (target := copy.resolve()) != copy and not target.is_relative_to(self._root):
            return self.writing(str(target), keep=keep, parents=parents)  # the script has made a link to a real file
        if not (parents or "://" in name or Path(self.reading(str(path.parent))).is_dir()):
            raise _error(errno.ENOENT, name)
        source = Path(self.reading(str(path)))
        self.changes += 1
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            copy.mkdir(exist_ok=True)
        elif source.is_file() and (source != copy or copy.stat().st_nlink > 1):  # `save` has another link to it
            fresh = copy.with_name(f".{copy.name}.copy")
            fresh.touch()
            if keep:
                shutil.copy2(source, fresh)
            fresh.replace(copy)
        return str(copy)

    def creating(self, name: str) -> str:
        """Where to create a folder or a link, which must not exist yet."""
        if os.path.lexists(self.reading(name)):
            raise _error(errno.EEXIST, name)
        return self.writing(name)

    def remove(self, name: str) -> None:
        """Removes a file, or a folder with all that is in it. The path must be one that the shadow `covers`."""
        os.lstat(self.reading(name))
        path = self._path(name)
        assert path
        self._discard(path)
        self.changes += 1

    def _discard(self, path: Path) -> None:
        if (copy := self._copy_of(path)).is_dir() and not copy.is_symlink():
            shutil.rmtree(copy)
        else:
            copy.unlink(missing_ok=True)
        self._removed.add(path)

    def rename(self, source: str, destination: str) -> None:
        os.lstat(self.reading(source))
        if self._path(source) == self._path(destination) and self.covers(source):
            return
        is_folder, replaced = Path(self.reading(source)).is_dir(), Path(self.reading(destination))
        if replaced.exists() and replaced.is_dir() != is_folder:
            raise _error(errno.ENOTDIR if is_folder else errno.EISDIR, destination)
        if replaced.is_dir() and self.listing(destination):
            raise _error(errno.ENOTEMPTY, destination)
        if Path(destination).absolute().is_relative_to(Path(source).absolute()):
            raise _error(errno.EINVAL, destination)
        moved = self._with_content(source)
        if (path := self._path(destination)) and os.path.lexists(self.reading(destination)):
            self._discard(path)
        shutil.move(moved, self.writing(destination))
        if path := self._path(source):
            self._discard(path)

    def _with_content(self, name: str) -> str:
        """Brings a file, or a folder with all that is in it, into the shadow."""
        if Path(self.reading(name)).is_symlink() and (path := self._path(name)) and self._copy_of(path).is_symlink():
            return str(self._copy_of(path))
        if self.covers(name) and Path(self.reading(name)).is_dir():
            for each in self.listing(name):
                self._with_content(f"{name}/{each}")
        return self.writing(name, keep=True)
