"""Nests of NumPy arrays, in which a workload's data is held. It is used only inside a stack."""

import hashlib
from collections.abc import Callable
from typing import Any

from distbench.backends import active_framework


def leaves(arrays: Any) -> list[Any]:
    return [array for array in active_framework().inputs.flatten(arrays) if array is not None]


def map_arrays(function: Callable[[Any], Any], arrays: Any) -> Any:
    return active_framework().inputs.map_structure(lambda array: None if array is None else function(array), arrays)


def digest(arrays: Any) -> str:
    hashed = hashlib.sha256()
    for array in leaves(arrays):
        hashed.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return hashed.hexdigest()[:16]
