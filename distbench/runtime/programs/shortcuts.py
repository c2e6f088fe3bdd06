"""Keeps the results of a script's slow calls, such as loading its data, so that later runs of it can skip them.

A call is kept only if it returns plain data, and leaves its arguments and the variables that it names as they were.
What it does to files and to the global random generators is kept with it.
"""

import functools
import inspect
import pickle
import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from distbench.runtime.programs.instrumenting import Site
from distbench.runtime.programs.redirecting import real_files
from distbench.runtime.programs.stamps import HoldsFrameworkObject, is_of_framework, reach_of, stamp
from distbench.system.shadow import Shadow

# A call is kept once its place in the code has taken _SLOW_SECONDS in all, unless the call itself is quicker than
# _LEAST_SECONDS, or than reading its result back would be.
_SLOW_SECONDS = 0.1
_LEAST_SECONDS = 0.002
_BYTES_PER_SECOND = 200e6
# Watching a call costs more than a quick one takes, so a place is left alone after this many quick calls in a row.
_MOST_QUICK_CALLS = 20

# These look at the frame that calls them, or are too common and quick to be worth watching.
_UNWATCHED = frozenset([super, locals, globals, vars, dir, eval, exec, len, print, isinstance, next, iter, open])

Kept = dict[Site, dict[str, str]]
"""For each place in the code, the name of the stored result for each stamp of a call's arguments."""


class _NotWorthKeeping(Exception):
    pass


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if is_of_framework(value):
            raise _NotWorthKeeping
        return NotImplemented


class _LimitedWriter:
    def __init__(self, stream: IO[bytes], most_bytes: float) -> None:
        self._stream, self._bytes_left = stream, most_bytes

    def write(self, data: Any) -> int:
        self._bytes_left -= memoryview(data).nbytes
        if self._bytes_left < 0:
            raise _NotWorthKeeping
        return self._stream.write(data)


@dataclass(frozen=True)
class _Before:
    generators: tuple[Any, Any]
    changes: int


def _generators() -> tuple[Any, Any]:
    return random.getstate(), pickle.dumps(np.random.get_state())


class Results:
    """A folder with the results of calls, each with the files and the random generators as the call left them."""

    def __init__(self, folder: Path, shadow: Shadow) -> None:
        self._folder, self._shadow = folder, shadow

    def before(self) -> _Before:
        return _Before(_generators(), self._shadow.changes)

    def keep(self, name: str, result: object, before: _Before, most_bytes: float = float("inf")) -> bool:
        """Returns whether the result could be stored."""
        generators = [
            now if now != earlier else None for now, earlier in zip(_generators(), before.generators, strict=True)
        ]
        with real_files():
            try:
                with (self._folder / name).open("wb") as stream:
                    _PlainPickler(_LimitedWriter(stream, most_bytes), pickle.HIGHEST_PROTOCOL).dump(
                        (result, generators)
                    )
            except Exception:  # pickling can fail in any way
                (self._folder / name).unlink()
                return False
            if self._shadow.changes != before.changes:
                self._shadow.save(self._folder / f"{name}-files")
        return True

    def has(self, name: str) -> bool:
        return (self._folder / name).exists()

    def take(self, name: str) -> Any:
        """Returns a result, and repeats what its call did to the files and the generators."""
        with real_files():
            with (self._folder / name).open("rb") as stream:
                result, (of_python, of_numpy) = pickle.load(stream)
            if (files := self._folder / f"{name}-files").exists():
                self._shadow.restore(files)
        if of_python:
            random.setstate(of_python)
        if of_numpy:
            np.random.set_state(pickle.loads(of_numpy))
        return result


def _key(function: Any, args: Any, kwargs: Any) -> str | None:
    try:
        return stamp((stamp(reach_of(function)), stamp(args), stamp(kwargs)))
    except (HoldsFrameworkObject, ValueError):  # a variable of a closure may not have a value yet
        return None


class CallRecorder:
    """Times the calls of a script's first run, and keeps the slow ones."""

    def __init__(self, results: Results) -> None:
        self.kept: Kept = {}
        self._results = results
        self._seconds = Counter[Site]()
        self._quick_calls = Counter[Site]()
        self._seen: set[tuple[Site, str]] = set()
        self._count = self._unskippable = 0

    def forbid_skipping(self) -> None:
        """Says that the calls which are under way have done something that must happen in every run."""
        self._unskippable += 1

    def callee(self, site: Site, function: Any) -> Any:
        if self._quick_calls[site] > _MOST_QUICK_CALLS:
            self.kept.pop(site, None)  # its further calls may share a key with one that was kept
            return function
        if inspect.isclass(function) or (inspect.isbuiltin(function) and function in _UNWATCHED):
            return function
        return functools.partial(self._call, site, function)

    def _call(self, site: Site, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        key, unskippable, before = _key(function, args, kwargs), self._unskippable, self._results.before()
        began = time.perf_counter()
        result = function(*args, **kwargs)
        seconds = time.perf_counter() - began
        self._seconds[site] += seconds  # type: ignore[assignment]
        self._quick_calls[site] = self._quick_calls[site] + 1 if seconds < _LEAST_SECONDS else 0
        if key is None:
            return result
        if (site, key) in self._seen:  # it may depend on something that the key does not show
            self.kept.get(site, {}).pop(key, None)
            return result
        self._seen.add((site, key))
        is_slow = seconds >= _LEAST_SECONDS and self._seconds[site] >= _SLOW_SECONDS
        # Keeping files takes longer the more there are, so a loop of quick calls that write is not kept.
        is_worth_it = is_slow and (seconds >= _SLOW_SECONDS or self._results.before().changes == before.changes)
        if is_worth_it and unskippable == self._unskippable and key == _key(function, args, kwargs):
            self._count += 1
            if self._results.keep(name := f"call-{self._count}", result, before, seconds * _BYTES_PER_SECOND):
                self.kept.setdefault(site, {})[key] = name
        return result


def skipping(kept: Kept, results: Results) -> Callable[[Site, Any], Any]:
    """The choice of callee for a later run, in which the kept calls are skipped."""

    def call(names: dict[str, str], function: Any, /, *args: Any, **kwargs: Any) -> Any:
        name = names.get(_key(function, args, kwargs) or "")
        return results.take(name) if name else function(*args, **kwargs)

    return lambda site, function: functools.partial(call, kept[site], function) if site in kept else function
