"""Seeds that give the same numbers on every stack and every backend."""

import functools
import inspect
import zlib
from collections import Counter
from typing import Any

import keras
import numpy as np


class Streams:
    """Frozen NumPy streams keyed by a label and how often it was asked for, not by the order of all calls."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._asked: Counter[str] = Counter()

    def next(self, *label: object) -> np.random.RandomState:
        key = repr(label)
        self._asked[key] += 1
        return np.random.RandomState([self._seed, zlib.crc32(key.encode()), self._asked[key]])

    def signs(self, shape: tuple[int, ...]) -> Any:
        return self.next("signs", shape).randint(2, size=shape, dtype="int8") * np.int8(2) - np.int8(1)


def seed_everything(seed: int) -> None:
    """Python, NumPy, TensorFlow and Keras, and also `np.random.default_rng()` called without a seed."""
    keras.utils.set_random_seed(seed)
    default_rng = inspect.unwrap(np.random.default_rng)

    @functools.wraps(default_rng)
    def seeded_rng(seed: Any = None) -> Any:
        return default_rng(np.random.randint(2**31) if seed is None else seed)

    np.random.default_rng = seeded_rng
