"""Tells from a workload's code, without running it, whether the workload saves checkpoints."""

import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

_CALLBACKS = frozenset(["ModelCheckpoint", "BackupAndRestore"])
# A longer list holds data, and is not searched to its end.
_MOST_CALLBACKS = 32
_INSTALLED = ("site-packages", "dist-packages")


def saves_checkpoints(workload: type) -> bool:
    """Whether callbacks() names one of Keras's checkpoint callbacks, itself or through the user's other code."""
    seen: set[int] = set()
    waiting = [vars(base)["callbacks"] for base in workload.__mro__ if "callbacks" in vars(base)]
    for item in waiting:
        if id(item) in seen:
            continue
        seen.add(id(item))
        if any(each.__name__ in _CALLBACKS for each in (item if inspect.isclass(item) else type(item)).__mro__):
            return True
        if isinstance(item, list | tuple):
            waiting += item[:_MOST_CALLBACKS]
        elif inspect.isfunction(item) and not any(each in item.__code__.co_filename for each in _INSTALLED):
            names = set(_names_in(item.__code__))
            if names & _CALLBACKS:
                return True
            waiting += _objects_named(names, item.__globals__, workload)
    return False


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _objects_named(names: set[str], namespace: dict[str, Any], workload: type) -> list[Any]:
    """What the names may stand for: in the function's module, in a module that it names, or on the workload."""
    modules = [vars(namespace[name]) for name in names if inspect.ismodule(namespace.get(name))]
    places = [namespace, *modules, *map(vars, workload.__mro__)]
    found = (place[name] for place in places for name in names if name in place)
    return [each.__func__ if isinstance(each, staticmethod | classmethod) else each for each in found]
