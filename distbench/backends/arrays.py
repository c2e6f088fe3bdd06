"""Helpers for a workload's data, held as nests (tuples, lists and dicts) of arrays. They work only inside a stack."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distbench.backends import active_framework
from distbench.core.errors import Skip


@dataclass(frozen=True)
class UnevenRow:
    """One example of a ragged or sparse tensor. An array of these can be sliced, joined and hashed like any other."""

    dtype: str
    shape: tuple[int | None, ...]
    """The shape of the example, with None for a ragged axis."""
    values: list[Any]
    indices: list[list[int]] | None = None
    """Where a sparse example has its values. It is None for a ragged one."""


def uneven_kind(array: Any) -> str:
    """Gives "ragged" or "sparse" for an array of `UnevenRow`, and otherwise ""."""
    if not (array.size and isinstance(row := array.flat[0], UnevenRow)):
        return ""
    return "ragged" if row.indices is None else "sparse"


def leaves(arrays: Any) -> list[Any]:
    """All the arrays of a nest, without any None."""
    return [array for array in active_framework().inputs.flatten(arrays) if array is not None]


def map_arrays(function: Callable[[Any], Any], arrays: Any) -> Any:
    """Applies the function to each array of a nest. A None stays None."""
    return active_framework().inputs.map_structure(lambda array: None if array is None else function(array), arrays)


def named_arrays(batch: Any) -> Iterator[tuple[str, Any]]:
    """Yields each array of a batch with the name that a user would give it, such as `x["tokens"]` or `y`."""

    def within(name: str, nest: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(nest, dict | tuple | list):
            for key, part in nest.items() if isinstance(nest, dict) else enumerate(nest):
                yield from within(f"{name}[{key!r}]", part)
        elif nest is not None:
            yield name, nest

    for name, part in zip(("x", "y", "sample_weight"), batch, strict=False):
        yield from within(name, part)


def equal_part(batch: Any, index: int, count: int) -> Any:
    """One of `count` equal parts of an array of a batch, for one of that many processes."""
    size, rest = divmod(len(batch), count)
    if rest:
        raise Skip(
            f"{count} processes need equal parts of each batch, but one batch has {len(batch)} examples; "
            "drop the last batch, or change batch_size"
        )
    return batch[index * size : (index + 1) * size]


def undo_order(batch: Any, order: Sequence[int]) -> Any:
    """Arranges an array of a batch so that taking its equal parts in this order restores it, if it has such parts."""
    if len(batch) % len(order):
        return batch
    parts = np.split(batch, len(order))
    return np.concatenate([parts[index] for index in np.argsort(order)])


def is_text(array: Any) -> bool:
    return bool(array.size) and isinstance(array.flat[0], str | bytes)


def digest(arrays: Any) -> str:
    """A short hash of the contents of all the arrays in a nest."""
    hashed = hashlib.sha256()
    for array in leaves(arrays):
        hashed.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
    return hashed.hexdigest()[:16]
