"""Fixed random projections, which stand in for arrays too large to keep."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from distbench.train.randomness import Streams

# They give any distance to about a fifth, whatever the arrays' size.
PROJECTIONS = 16


class Projector:
    """A count sketch: values get fixed random signs and are summed into PROJECTIONS buckets."""

    def __init__(self, arrays: Mapping[Any, Any]) -> None:
        streams = Streams(seed=2)
        self._signs = {key: streams.signs(value.shape) for key, value in arrays.items()}

    def __call__(self, arrays: Mapping[Any, Any], origin: Mapping[Any, Any] | None = None) -> Any:
        total = np.zeros(PROJECTIONS)
        for key, signs in self._signs.items():
            flat = ((arrays[key] if origin is None else arrays[key] - origin[key]) * signs).ravel()
            whole = len(flat) - len(flat) % PROJECTIONS
            total += flat[:whole].reshape(-1, PROJECTIONS).sum(axis=0, dtype="float64")
            total[: len(flat) - whole] += flat[whole:]
        return total
