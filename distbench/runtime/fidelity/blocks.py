"""Cuts arrays into blocks that fit the processor's cache, where arithmetic on a large model takes half the time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

BLOCK = 2**15


def blocks(*arrays: Any) -> Iterator[list[Any]]:
    """The same flat stretch of each. A scalar stands for an array that is full of it."""
    flat = [each.reshape(-1) for each in np.broadcast_arrays(*arrays)]
    for start in range(0, len(flat[0]), BLOCK):
        yield [each[start : start + BLOCK] for each in flat]
