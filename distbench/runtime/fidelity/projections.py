"""Fixed random projections, which stand in for arrays too large to keep."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from distbench.backends.seeding import Streams
from distbench.runtime.fidelity.blocks import BLOCK, blocks

# This many projections estimate a distance to within about 20%, whatever the size of the arrays.
PROJECTIONS = 16


class Projector:
    """Projects a set of arrays onto PROJECTIONS numbers, from which distances can be estimated.

    It is a count sketch: the values get fixed random signs and are summed into buckets. Of the arrays that it is built
    with, only the keys and shapes are used.
    """

    def __init__(self, arrays: Mapping[Any, Any]) -> None:
        streams = Streams(seed=2)
        self._signs = {key: streams.signs(value.shape) for key, value in arrays.items()}
        largest = max((signs.size for signs in self._signs.values()), default=0)
        self._width = min(BLOCK, PROJECTIONS * math.ceil(largest / PROJECTIONS))

    def __call__(self, arrays: Mapping[Any, Any], origin: Mapping[Any, Any] | None = None) -> Any:
        """Projects the arrays, or their difference from `origin` if that is given."""
        total = np.zeros(self._width)
        for key, signs in self._signs.items():
            for value, start, sign in blocks(arrays[key], np.int8(0) if origin is None else origin[key], signs):
                total[: len(sign)] += (value - start) * sign
        return total.reshape(-1, PROJECTIONS).sum(axis=0)
