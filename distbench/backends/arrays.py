"""Helpers for a workload's data, held as nests (tuples, lists and dicts) of arrays. They work only inside a stack."""

import hashlib
from collections.abc import Callable
from typing import Any

from distbench.backends import active_framework


def leaves(arrays: Any) -> list[Any]:
    """All the arrays of a nest, without any None."""
    return [array for array in active_framework().inputs.flatten(arrays) if array is not None]


def map_arrays(function: Callable[[Any], Any], arrays: Any) -> Any:
    """Applies the function to each array of a nest. A None stays None."""
    return active_framework().inputs.map_structure(lambda array: None if array is None else function(array), arrays)


def digest(arrays: Any) -> str:
    """A short hash of the contents of all the arrays in a nest."""
    hashed = hashlib.sha256()
    for array in leaves(arrays):
        hashed.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return hashed.hexdigest()[:16]
