"""Cheap summaries of Python values, which are the same in every process and change when a value does."""

import hashlib
import inspect
import itertools
import pickle
import random
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from distbench.runtime.process.callers import FRAMEWORK_PACKAGES, is_users

# A stamp looks at this many items of a collection, at this many values of an array, and this deep into either.
_ITEMS = 24
_VALUES = 256
_DEPTH = 4


class HoldsFrameworkObject(Exception):
    """A value holds a model, a tensor or the like, whose changes a stamp would not show."""


def is_of_framework(value: object) -> bool:
    """Whether the value is an object of Keras or its framework, or of a subclass. Classes and functions are not."""
    return any(str(each.__module__).partition(".")[0] in FRAMEWORK_PACKAGES for each in type(value).__mro__)


def stamp(value: object, *, strict: bool = True) -> str:
    """With `strict`, an object of the framework raises HoldsFrameworkObject. Otherwise only its class counts."""
    return hashlib.sha256(repr(_summary(value, _DEPTH, strict)).encode(errors="replace")).hexdigest()[:24]


def reach_of(function: Any) -> list[object]:
    """What a call of the function can change besides its arguments: its object, and the variables that it names."""
    found: list[object] = [getattr(function, "__self__", None)]
    code = getattr(function, "__code__", None)
    if code and is_users(code.co_filename):
        found += [function.__globals__.get(name) for name in code.co_names]
        found += [each.cell_contents for each in function.__closure__ or ()]
    return [getattr(function, "__qualname__", function), [each for each in found if each is not None]]


def _summary(value: Any, depth: int, strict: bool) -> object:
    if value is None or isinstance(value, bool | int | float | PurePath | np.generic):
        return value
    if isinstance(value, str | bytes):
        return len(value), value[:_VALUES], value[-_VALUES:]
    if inspect.isclass(value) or inspect.isroutine(value) or inspect.ismodule(value):
        return getattr(value, "__name__", "")
    if isinstance(value, np.ndarray):
        sample = value.flat[:: max(value.size // _VALUES, 1)]
        return value.shape, value.dtype.str, None if value.dtype.hasobject else sample.tobytes()
    if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
        return hashlib.sha256(pickle.dumps(value)).digest()
    if is_of_framework(value):
        if strict:
            raise HoldsFrameworkObject
        return type(value).__name__
    if isinstance(value, Mapping | list | tuple):
        items = itertools.islice(value.items() if isinstance(value, Mapping) else value, _ITEMS if depth else 0)
        return len(value), [_summary(each, depth - 1, strict) for each in items]
    if hasattr(type(value), "to_numpy") and hasattr(value, "head"):  # a table of pandas
        return value.shape, value.head(_ITEMS).to_csv()
    attributes = itertools.islice(getattr(value, "__dict__", {}).values(), _ITEMS if depth else 0)
    size = len(value) if isinstance(value, set | frozenset) else None
    return type(value).__name__, size, [_summary(each, depth - 1, strict) for each in attributes]
