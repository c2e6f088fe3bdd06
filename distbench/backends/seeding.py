"""Seeds that give the same numbers on every stack and every backend."""

import functools
import inspect
import math
import zlib
from collections import Counter
from typing import Any

import keras
import numpy as np

# The draws with which Keras's initializers work.
DISTRIBUTIONS = ("normal", "truncated_normal", "uniform")


def shift_and_scale(kind: str, arguments: dict[str, Any]) -> tuple[Any, Any]:
    """The offset and the factor that turn a standard draw into the one that these arguments ask for."""
    if kind == "uniform":
        low, high = arguments["minval"], arguments["maxval"]
        return low, (1 if high is None else high) - low
    return arguments["mean"], arguments["stddev"]


class Streams:
    """NumPy random streams that give the same numbers in every NumPy version.

    A stream depends on the seed, on its label, and on how often that label was requested before. So it does not change
    if a stack makes other draws, or makes them in another order.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._requests: Counter[str] = Counter()

    def next(self, *label: object) -> np.random.RandomState:
        """Returns the next stream for this label."""
        key = repr(label)
        self._requests[key] += 1
        return np.random.RandomState([self._seed, zlib.crc32(key.encode()), self._requests[key]])

    def signs(self, shape: tuple[int, ...]) -> Any:
        """Returns an array of this shape in which each value is 1 or -1 at random."""
        return self.next("signs", shape).randint(2, size=shape, dtype="int8") * np.int8(2) - np.int8(1)

    def draw(self, kind: str, arguments: dict[str, Any]) -> Any:
        """Returns float64 values from one of DISTRIBUTIONS, given the arguments of the framework's own function."""
        shape = tuple(int(size) for size in arguments["shape"])
        stream = self.next(kind, shape)
        values = stream.random_sample(shape) if kind == "uniform" else stream.standard_normal(shape)
        while kind == "truncated_normal" and (outside := np.abs(values) > 2).any():
            values[outside] = stream.standard_normal(int(outside.sum()))
        shift, scale = (np.asarray(value, "float64") for value in shift_and_scale(kind, arguments))
        return np.asarray(shift + scale * values)

    def orthogonal(self, shape: Any, gain: float) -> Any:
        """Stands in for the whole Orthogonal initializer, since Keras 2 and 3 draw its matrix in different shapes."""
        sizes = tuple(int(size) for size in shape)
        rows, columns = math.prod(sizes[:-1]), sizes[-1]
        q, r = np.linalg.qr(self.next("orthogonal", sizes).standard_normal((max(rows, columns), min(rows, columns))))
        q *= gain * np.sign(np.diag(r))
        return (q.T if rows < columns else q).reshape(sizes)


def seed_everything(seed: int) -> None:
    """Seeds Python, NumPy, Keras and its framework, and also any `np.random.default_rng()` called without a seed."""
    keras.utils.set_random_seed(seed)
    default_rng = inspect.unwrap(np.random.default_rng)

    @functools.wraps(default_rng)
    def seeded_rng(seed: Any = None) -> Any:
        return default_rng(np.random.randint(2**31) if seed is None else seed)

    np.random.default_rng = seeded_rng
