"""The input of a JAX stack that has no TensorFlow. Batches stay NumPy arrays, and a PyDataset replays them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import numpy as np

from distbench.backends import keras_compat
from distbench.backends.arrays import leaves, map_arrays
from distbench.backends.framework import Inputs
from distbench.core.errors import Skip

# Early releases of Keras have no endless PyDataset. This many repeats are more than any training reads, since distbench
# holds all the batches that a training needs.
_ENDLESS_REPEATS = 1000


class _Replay(keras_compat.PyDataset):
    def __init__(self, count: int, batch_at: Callable[[int], Any]) -> None:
        super().__init__()
        self._count, self._batch_at = count, batch_at

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Any:
        if index >= self._count:
            raise IndexError(index)
        return self._batch_at(index)


def _is_none(value: object) -> bool:
    return value is None


def _refuse_text() -> NoReturn:
    raise Skip("JAX has no string tensors; turn the text into numbers before fit() gets it")


class NumPyInputs(Inputs):
    def flatten(self, nest: Any) -> list[Any]:
        return list(jax.tree_util.tree_leaves(nest, _is_none))

    def map_structure(self, function: Callable[..., Any], *nests: Any) -> Any:
        return jax.tree_util.tree_map(function, *nests, is_leaf=_is_none)

    def to_array(self, tensor: Any) -> Any:
        if hasattr(tensor, "todense"):
            raise Skip("distbench replays sparse input only with TensorFlow; list it in `requires`, or make it dense")
        return np.asarray(tensor)

    def text_tensor(self, array: Any) -> Any:
        _refuse_text()

    def look_up_text(self, table: Any, places: Any) -> Any:
        _refuse_text()

    def is_dataset(self, data: Any) -> bool:
        return False

    def dataset_of_examples(self, arrays: Any, batch_size: int, *, endless: bool) -> Any:
        examples = len(leaves(arrays)[0])
        total = examples * (_ENDLESS_REPEATS if endless else 1)

        def batch_at(index: int) -> Any:
            chosen = np.arange(index * batch_size, min((index + 1) * batch_size, total)) % examples
            return map_arrays(lambda array: array[chosen], arrays)

        return _Replay(math.ceil(total / batch_size), batch_at)

    def dataset_of_batches(self, batches: Sequence[Any], *, endless: bool) -> Any:
        return _Replay(len(batches) * (_ENDLESS_REPEATS if endless else 1), lambda index: batches[index % len(batches)])
