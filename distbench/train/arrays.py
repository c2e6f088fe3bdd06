"""Nests of arrays, as workloads' data holds them."""

import hashlib
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from distbench.errors import WorkloadError

# Input of unknown length that yields more than this is taken to be endless.
MAX_DATASET_BYTES = 4 * 2**30
MAX_DATASET_EXAMPLES = 20_000_000


def leaves(arrays: Any) -> list[Any]:
    return [array for array in tf.nest.flatten(arrays) if array is not None]


def map_arrays(function: Callable[[Any], Any], arrays: Any) -> Any:
    return tf.nest.map_structure(lambda array: None if array is None else function(array), arrays)


def digest(arrays: Any) -> str:
    hashed = hashlib.sha256()
    for array in leaves(arrays):
        hashed.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return hashed.hexdigest()[:16]


def too_long(method: str, count: int, size: int, steps_option: str) -> WorkloadError:
    return WorkloadError(
        f"{method} returned a dataset that is still going after {count:,} examples and "
        f"{size / 2**30:.1f} GiB; take() a part of it, or give fit_options a {steps_option!r}"
    )
