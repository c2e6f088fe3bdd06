"""Notes which of Keras's functions this process has executed, without slowing them down.

From Python 3.12 on, `sys.monitoring` reports each function's first call. Python 3.11 has only tracing, which would slow
every training. But it counts the first calls of each code object, to know when to specialise it, so that count is read.
"""

import ctypes
import functools
import gc
import inspect
import os
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from distbench.core.executed_code import ExecutedCode, code_key

# The offset of `co_warmup` in a code object of CPython 3.11 on a 64-bit machine. See its Include/cpython/code.h.
_COUNTER_OFFSET = 52

# Python reserves the ids 0, 1, 2 and 5 for debuggers, coverage, profilers and optimizers.
_MONITORING_TOOL = 4


def _key_of(code: types.CodeType, package: str) -> int:
    """A nested function, a lambda or a comprehension counts as the function or method that holds it."""
    return code_key(code.co_filename.removeprefix(package), code.co_qualname.partition(".<")[0])


class _Monitor:
    """Finds the executed functions on Python 3.12 and later."""

    def __init__(self, monitoring: Any) -> None:
        self._started: list[types.CodeType] = []

        def note(code: types.CodeType, offset: int) -> Any:
            if code.co_flags & inspect.CO_OPTIMIZED:  # a function, and not the body of a class or a module
                self._started.append(code)
            return monitoring.DISABLE

        monitoring.use_tool_id(_MONITORING_TOOL, "distbench")
        monitoring.register_callback(_MONITORING_TOOL, monitoring.events.PY_START, note)
        monitoring.set_events(_MONITORING_TOOL, monitoring.events.PY_START)

    def functions(self, package: str, module_count: int) -> set[int] | None:
        return {_key_of(code, package) for code in tuple(self._started) if code.co_filename.startswith(package)}


class _Counters:
    """Finds the executed functions on Python 3.11."""

    def __init__(self) -> None:
        def example() -> None:
            pass

        self._unused = self._counter(example.__code__)
        example()
        self._is_readable = self._counter(example.__code__) == self._unused + 1
        self._known: dict[int, types.CodeType] = {}
        self._module_count = 0

    @staticmethod
    def _counter(code: types.CodeType) -> int:
        return ctypes.c_short.from_address(id(code) + _COUNTER_OFFSET).value

    def functions(self, package: str, module_count: int) -> set[int] | None:
        if not self._is_readable:
            return None
        if module_count != self._module_count:
            self._module_count = module_count
            found = (each.__code__ for each in gc.get_objects() if type(each) is types.FunctionType)
            self._known |= {id(code): code for code in found if code.co_filename.startswith(package)}
        return {_key_of(code, package) for code in self._known.values() if self._counter(code) != self._unused}


@functools.cache
def start_noting() -> _Monitor | _Counters:
    """Call it before Keras is imported, so that what runs during the import counts too. Forked processes go on."""
    monitoring = getattr(sys, "monitoring", None)
    return _Monitor(monitoring) if monitoring else _Counters()


def executed_code() -> ExecutedCode | None:
    """The modules of Keras that this process has imported, and the functions that it has executed.

    It is None if that cannot be told.
    """
    if not (keras := sys.modules.get("keras")) or not keras.__file__:
        return None
    package = f"{Path(keras.__file__).parent}{os.sep}"
    modules = {code_key(file.removeprefix(package)) for file in _files_of(keras.__name__)}
    functions = start_noting().functions(package, len(modules))
    return None if functions is None else frozenset(modules | functions)


def _files_of(package: str) -> Iterator[str]:
    for name, module in tuple(sys.modules.items()):
        if name.partition(".")[0] == package and (file := getattr(module, "__dict__", {}).get("__file__")):
            yield file
