"""How TensorFlow's native file functions go through a `Shadow`: tf.io.gfile, checkpoints, summaries and records."""

import fnmatch
import functools
import glob
import importlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from distbench.system.shadow import Shadow

_Place = Callable[[str], str]
_GFILE = "lib.io._pywrap_file_io"


def redirections(shadow: Shadow) -> list[tuple[Any, Callable[..., Any]]]:
    """The stand-ins that lead a script to the scratch folder. A function that this TensorFlow lacks is left out."""
    reading, whole = shadow.reading, shadow.reading_prefix
    writing = functools.partial(shadow.writing, parents=True)

    def at(*places: _Place) -> Callable[..., Any]:
        return functools.partial(_with_first_arguments, places)

    def named(*, traced: bool = False, **places: _Place) -> Callable[..., Any]:
        return functools.partial(_with_arguments, places, lambda: traced and bool(shadow.changes))

    gfile = _Gfile(shadow)
    handlers: dict[str, dict[str, Any]] = {
        _GFILE: {
            **dict.fromkeys(["FileExists", "IsDirectory", "Stat", "BufferedInputStream"], at(reading)),
            **dict.fromkeys(["CreateDir", "RecursivelyCreateDir", "HasAtomicMove"], at(writing)),
            **dict.fromkeys(["DeleteFile", "DeleteRecursively"], gfile.remove),
            "CopyFile": at(reading, functools.partial(writing, keep=True)),
            "WritableFile": gfile.open,
            "RenameFile": gfile.rename,
            "GetChildren": gfile.children,
            "GetMatchingFiles": gfile.matches,
        },
        "lib.io._pywrap_record_io": {"RecordIterator": at(reading)},
        "training.py_checkpoint_reader": {"NewCheckpointReader": at(whole)},
        "saved_model.save": {"save_and_return_nodes": named(export_dir=writing), "save": named(export_dir=writing)},
        "saved_model.load": {"load_partial": named(export_dir=whole)},
        "ops.gen_io_ops": {
            "read_file": named(traced=True, filename=reading),
            "write_file": named(filename=writing),
            "matching_files": gfile.matching_files,
            "save_v2": named(prefix=writing),
            "restore_v2": named(prefix=whole),
            "merge_v2_checkpoints": named(checkpoint_prefixes=whole, destination_prefix=writing),
        },
        "ops.gen_summary_ops": {"create_summary_file_writer": named(logdir=writing)},
        "data.ops.readers": {"_create_or_validate_filenames_dataset": named(traced=True, filenames=reading)},
        "data.ops.cache_op": {"_cache": named(filename=writing)},
        "data.ops.save_op": {"_save": named(path=writing)},
        "data.ops.load_op": {"_load": named(path=whole)},
        "data.ops.snapshot_op": {"_snapshot": named(path=writing)},
    }
    start_writer = tf.io.TFRecordWriter.__init__
    tf.io.TFRecordWriter.__init__ = lambda self, path, options=None: start_writer(self, _moved(writing, path), options)
    found = ((_function(module, name), each) for module, table in handlers.items() for name, each in table.items())
    return [(function, handler) for function, handler in found if function]


def _function(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(f"tensorflow.python.{module}"), name, None)
    except ImportError:
        return None


def _moved(place: _Place, value: Any) -> Any:
    """A path, or each path in a list or a tensor, in its new place. A tensor without a value stays as it is."""
    if isinstance(value, str | bytes | os.PathLike):
        moved = place(os.fsdecode(value))
        return os.fsencode(moved) if isinstance(value, bytes) else moved
    if isinstance(value, list | tuple):
        return [_moved(place, each) for each in value]
    if isinstance(value, np.ndarray):
        return _moved(place, value.tolist())
    if tf.is_tensor(value) and (known := tf.get_static_value(value)) is not None:
        return tf.constant(_moved(place, known), tf.string)
    return value


def _moved_when_run(place: _Place, value: Any) -> Any:
    """Like `_moved`, for the paths that an input pipeline works out as it runs."""
    if isinstance(value, tf.data.Dataset):
        return value.map(lambda each: _moved_when_run(place, each))
    if tf.is_tensor(value) and tf.get_static_value(value) is None:
        moved = tf.numpy_function(lambda each: _moved(place, each), [value], tf.string, stateful=False)
        return tf.ensure_shape(moved, value.shape)
    return _moved(place, value)


def _with_first_arguments(places: tuple[_Place, ...], original: Any, *args: Any) -> Any:
    return original(*map(_moved, places, args), *args[len(places) :])


def _with_arguments(
    places: dict[str, _Place], also_when_run: Callable[[], bool], original: Any, *args: Any, **kwargs: Any
) -> Any:
    bound = inspect.signature(original).bind(*args, **kwargs)
    move = _moved_when_run if also_when_run() else _moved
    bound.arguments.update({name: move(place, bound.arguments[name]) for name, place in places.items()})
    return original(*bound.args, **bound.kwargs)


class _Gfile:
    """The functions beneath tf.io.gfile that need more than another path."""

    def __init__(self, shadow: Shadow) -> None:
        self._shadow = shadow

    def open(self, original: Any, name: bytes, mode: Any) -> Any:
        keep = "w" not in os.fsdecode(mode)
        return original(_moved(functools.partial(self._shadow.writing, keep=keep, parents=True), name), mode)

    def remove(self, original: Any, name: bytes) -> None:
        if not self._shadow.covers(text := os.fsdecode(name)):
            original(name)
        elif os.path.lexists(self._shadow.reading(text)):
            self._shadow.remove(text)
        else:
            raise tf.errors.NotFoundError(None, None, f"{text}; No such file or directory")

    def rename(self, original: Any, source: bytes, destination: bytes, overwrite: bool) -> None:
        self._shadow.rename(os.fsdecode(source), os.fsdecode(destination))

    def children(self, original: Any, name: bytes) -> Any:
        is_local = Path(self._shadow.reading(text := os.fsdecode(name))).is_dir()
        return list(map(os.fsencode, self._shadow.listing(text))) if is_local else original(name)

    def matches(self, original: Any, pattern: bytes) -> Any:
        text = os.fsdecode(pattern)
        return original(pattern) if "://" in text or not self._shadow.changes else self._matches(text)

    def _matches(self, pattern: str) -> list[bytes]:
        found = ["/" if pattern.startswith("/") else "."]
        for part in Path(pattern.lstrip("/")).parts:
            folders = [each for each in found if Path(self._shadow.reading(each)).is_dir()]
            found = [
                f"{folder.rstrip('/')}/{name}"
                for folder in folders
                for name in (fnmatch.filter(self._shadow.listing(folder), part) if glob.has_magic(part) else [part])
            ]
        existing = (each for each in found if os.path.lexists(self._shadow.reading(each)))
        return sorted(os.fsencode(each if pattern.startswith("./") else each.removeprefix("./")) for each in existing)

    def matching_files(self, original: Any, pattern: Any, name: str | None = None) -> Any:
        known = tf.get_static_value(tf.convert_to_tensor(pattern))
        patterns = [] if known is None else list(map(os.fsdecode, np.ravel(np.array(known, object))))
        if not (patterns and self._shadow.changes) or any("://" in each for each in patterns):
            return original(pattern, name)
        return tf.constant([path for each in patterns for path in self._matches(each)], tf.string)
