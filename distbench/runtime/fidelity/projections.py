"""Fixed random projections, which stand in for arrays too large to keep."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from distbench.backends.seeding import Streams
from distbench.runtime.fidelity.blocks import BLOCK, blocks

# They give any distance to about a fifth, whatever the arrays' size.
PROJECTIONS = 16


class Projector:
    """A count sketch: values get fixed random signs and are summed into PROJECTIONS buckets."""

    def __init__(self, arrays: Mapping[Any, Any]) -> None:
        streams = Streams(seed=2)
        self._signs = {key: streams.signs(value.shape) for key, value in arrays.items()}
        largest = max((signs.size for signs in self._signs.values()), default=0)
        self._width = min(BLOCK, PROJECTIONS * math.ceil(largest / PROJECTIONS))

    def __call__(self, arrays: Mapping[Any, Any], origin: Mapping[Any, Any] | None = None) -> Any:
        total = np.zeros(self._width)
        for key, signs in self._signs.items():
            for value, start, sign in blocks(arrays[key], np.int8(0) if origin is None else origin[key], signs):
                total[: len(sign)] += (value - start) * sign
        return total.reshape(-1, PROJECTIONS).sum(axis=0)
