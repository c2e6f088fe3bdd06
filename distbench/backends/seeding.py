"""Seeds that give the same numbers on every stack and every backend."""

import functools
import inspect
import zlib
from collections import Counter
from typing import Any

import keras
import numpy as np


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


def seed_everything(seed: int) -> None:
    """Seeds Python, NumPy, Keras and its framework, and also any `np.random.default_rng()` called without a seed."""
    keras.utils.set_random_seed(seed)
    default_rng = inspect.unwrap(np.random.default_rng)

    @functools.wraps(default_rng)
    def seeded_rng(seed: Any = None) -> Any:
        return default_rng(np.random.randint(2**31) if seed is None else seed)

    np.random.default_rng = seeded_rng
