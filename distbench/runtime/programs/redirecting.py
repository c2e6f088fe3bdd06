"""Makes the functions that take a path go through a `Shadow`, for the rest of this process's life."""

import contextlib
import errno
import functools
import importlib
import io
import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, Self

from distbench.system.shadow import Shadow

Redirection = tuple[Any, Callable[..., Any]]
"""A function, and what is to be called in its place. That gets the function before its own arguments."""

# Python's own import system calls these modules directly, and should go on seeing the real files.
_LEFT_ALONE = ("posix", "_io")
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT

_thread = threading.local()


@contextlib.contextmanager
def real_files() -> Iterator[None]:
    """Within this context, this thread sees and changes the real files."""
    before, _thread.sees_real_files = getattr(_thread, "sees_real_files", False), True
    try:
        yield
    finally:
        _thread.sees_real_files = before


def redirect(shadow: Shadow, of_framework: list[Redirection]) -> None:
    """Replaces the functions in every module that holds them, under whatever name."""
    redirections = [*_PythonFunctions(shadow).redirections(), *_of_h5py(shadow), *of_framework]
    replacements = {id(original): _replacement(original, handler) for original, handler in redirections}
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and name not in _LEFT_ALONE:
            namespace = object.__getattribute__(module, "__dict__")  # a lazy module would load on any other access
            namespace |= {key: replacements[id(each)] for key, each in namespace.items() if id(each) in replacements}


def _replacement(original: Any, handler: Callable[..., Any]) -> Any:
    @functools.wraps(original, updated=())
    def redirected(*args: Any, **kwargs: Any) -> Any:
        if getattr(_thread, "sees_real_files", False):
            return original(*args, **kwargs)
        with real_files():
            return handler(original, *args, **kwargs)

    vars(redirected)["autograph_info__"] = None  # AutoGraph converts no function that has this attribute
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if original in able:
            able.add(redirected)
    return redirected


def _is_name(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def _of_h5py(shadow: Shadow) -> list[Redirection]:
    try:
        h5f = importlib.import_module("h5py.h5f")
    except ImportError:
        return []

    def open_file(original: Any, name: bytes, flags: int = h5f.ACC_RDWR, *args: Any, **kwargs: Any) -> Any:
        text = os.fsdecode(name)
        place = shadow.writing(text, keep=True) if flags & h5f.ACC_RDWR else shadow.reading(text)
        return original(os.fsencode(place), flags, *args, **kwargs)

    def create(original: Any, name: bytes, flags: int = h5f.ACC_TRUNC, *args: Any, **kwargs: Any) -> Any:
        place = shadow.writing(os.fsdecode(name), keep=not flags & h5f.ACC_TRUNC, parents=True)
        return original(os.fsencode(place), flags, *args, **kwargs)

    def is_hdf5(original: Any, name: bytes) -> Any:
        return original(os.fsencode(shadow.reading(os.fsdecode(name))))

    return [(h5f.open, open_file), (h5f.create, create), (h5f.is_hdf5, is_hdf5)]


class _PythonFunctions:
    """The handlers for Python's own functions. All of `shutil`, `pathlib`, `glob` and `tempfile` is built on those."""

    def __init__(self, shadow: Shadow) -> None:
        self._shadow = shadow
        self._opened: dict[int, str] = {}
        """The path of each descriptor from os.open(), since later calls may name a file relative to one."""

    def redirections(self) -> list[Redirection]:
        shadow = self._shadow
        modifying = functools.partial(shadow.writing, keep=True)
        by_place: dict[Callable[[str], str], tuple[str, ...]] = {
            shadow.reading: ("stat", "lstat", "access", "readlink", "chdir", "listxattr", "getxattr"),
            modifying: ("chmod", "chown", "utime", "truncate", "setxattr"),
            shadow.creating: ("mkdir", "mkfifo"),
        }
        found: list[Redirection] = [
            (getattr(os, name), functools.partial(self._at, place))
            for place, names in by_place.items()
            for name in names
            if hasattr(os, name)
        ]
        found += [(io.open, self._open), (os.open, self._open_descriptor), (os.listdir, self._listdir)]
        found += [(os.scandir, self._scandir), (os.rmdir, self._rmdir), (os.symlink, self._symlink)]
        found += [(os.remove, self._remove), (os.unlink, self._remove), (os.link, self._link)]
        found += [(os.rename, self._rename), (os.replace, self._rename)]
        with contextlib.suppress(ImportError):
            found.append((importlib.import_module("sqlite3").connect, self._connect))
        return found

    def _name(self, path: Any, folder: int | None = None) -> str:
        return os.path.join(self._opened.get(folder, "") if folder else "", os.fsdecode(path))  # noqa: PTH118

    def _at(self, place: Callable[[str], str], original: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_name(path):
            path = place(self._name(path, kwargs.pop("dir_fd", None)))
        return original(path, *args, **kwargs)

    def _open(self, original: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if not _is_name(file):
            return original(file, mode, *args, **kwargs)
        if kwargs.get("opener"):  # it calls os.open(), perhaps with another path
            opener = kwargs.pop("opener")
            return original(file, mode, *args, opener=functools.partial(_in_shadow, opener), **kwargs)
        name = os.fsdecode(file)
        is_writing = not {*mode}.isdisjoint("wax+")
        place = self._shadow.writing(name, keep="w" not in mode) if is_writing else self._shadow.reading(name)
        return original(file if place == name else place, mode, *args, **kwargs)

    def _open_descriptor(self, original: Any, path: Any, flags: int, *args: Any, **kwargs: Any) -> int:
        name = self._name(path, kwargs.pop("dir_fd", None))
        keep = not flags & os.O_TRUNC
        place = self._shadow.writing(name, keep=keep) if flags & _WRITING_FLAGS else self._shadow.reading(name)
        descriptor: int = original(place, flags, *args, **kwargs)
        self._opened[descriptor] = os.path.abspath(name)  # noqa: PTH100
        return descriptor

    def _connect(self, original: Any, database: Any, *args: Any, **kwargs: Any) -> Any:
        if not (name := os.fsdecode(database)).startswith((":memory:", "file:")):
            database = self._shadow.writing(name, keep=True)
        return original(database, *args, **kwargs)

    def _listed_folder(self, path: Any) -> str | None:
        """The folder that a listing is about, or None if the real listing is right."""
        if not self._shadow.changes or isinstance(path, bytes):
            return None
        return self._opened.get(path) if isinstance(path, int) else os.fspath(path or os.curdir)

    def _listdir(self, original: Any, path: Any = None) -> Any:
        return self._shadow.listing(folder) if (folder := self._listed_folder(path)) else original(path)

    def _scandir(self, original: Any, path: Any = None) -> Any:
        if not (folder := self._listed_folder(path)):
            return original(path)
        return _Entries(_Entry(folder, name) for name in self._shadow.listing(folder))

    def _remove(self, original: Any, path: Any, *, dir_fd: int | None = None) -> None:
        name = self._name(path, dir_fd)
        if not self._shadow.covers(name):
            original(name)
        elif stat.S_ISDIR(os.lstat(self._shadow.reading(name)).st_mode):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), name)
        else:
            self._shadow.remove(name)

    def _rmdir(self, original: Any, path: Any, *, dir_fd: int | None = None) -> None:
        name = self._name(path, dir_fd)
        if not self._shadow.covers(name):
            original(name)
        elif self._shadow.listing(name):
            raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), name)
        else:
            self._shadow.remove(name)

    def _rename(self, original: Any, src: Any, dst: Any, **folders: int | None) -> None:
        names = self._name(src, folders.get("src_dir_fd")), self._name(dst, folders.get("dst_dir_fd"))
        (self._shadow.rename if any(map(self._shadow.covers, names)) else original)(*names)

    def _symlink(self, original: Any, src: Any, dst: Any, *_: Any, dir_fd: int | None = None, **__: Any) -> None:
        link = self._name(dst, dir_fd)
        target = os.path.abspath(os.path.join(os.path.dirname(link), os.fsdecode(src)))  # noqa: PTH100, PTH118, PTH120
        original(self._shadow.reading(target) if self._shadow.covers(link) else src, self._shadow.creating(link))

    def _link(self, original: Any, src: Any, dst: Any, **kwargs: Any) -> None:
        original(self._shadow.writing(os.fsdecode(src), keep=True), self._shadow.creating(os.fsdecode(dst)), **kwargs)


def _in_shadow(function: Callable[..., Any], *args: Any) -> Any:
    """Calls the script's own code from within a handler."""
    _thread.sees_real_files = False
    try:
        return function(*args)
    finally:
        _thread.sees_real_files = True


class _Entry:
    """Stands in for an os.DirEntry."""

    def __init__(self, folder: str, name: str) -> None:
        self.name, self.path = name, os.path.join(folder, name)  # noqa: PTH118

    def __fspath__(self) -> str:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)  # noqa: PTH116

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)  # noqa: PTH114

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())  # noqa: PTH112

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())  # noqa: PTH113

    def is_junction(self) -> bool:
        return False


class _Entries:
    """Stands in for what os.scandir() returns."""

    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __iter__(self) -> Self:
        return self

    __enter__ = __iter__

    def __next__(self) -> _Entry:
        return next(self._entries)

    def close(self, *_: object) -> None:
        pass

    __exit__ = close
