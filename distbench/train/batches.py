"""Input that comes in batches, drawn once and then replayed as a PyDataset if it was one, or else as a dataset.

Never as a generator: Keras cannot rewind one, and under a strategy it uses up batches before the first step.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from distbench.errors import WorkloadError
from distbench.train import compat
from distbench.train.arrays import MAX_DATASET_BYTES, MAX_DATASET_EXAMPLES, digest, leaves, map_arrays, too_long


@dataclass(frozen=True)
class Batches:
    batches: tuple[Any, ...]
    indexed: bool
    endless: bool = False

    def __len__(self) -> int:
        return sum(map(_size, self.batches))

    def digest(self) -> str:
        return digest(self.batches)

    def first_size(self, batch_size: int) -> int:
        return _size(self.batches[0])

    def dataset(self, batch_size: int) -> Any:
        def spec(*alike: Any) -> Any:
            sizes = zip(*(array.shape[1:] for array in alike), strict=True)
            shape = [None, *(each[0] if len(set(each)) == 1 else None for each in sizes)]
            return tf.TensorSpec(shape, tf.string if alike[0].dtype == object else alike[0].dtype)

        signature = tf.nest.map_structure(spec, *self.batches)
        dataset = tf.data.Dataset.from_generator(lambda: iter(self.batches), output_signature=signature)
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(len(self.batches)))
        return dataset.repeat() if self.endless else dataset

    def arguments(self, batch_size: int) -> dict[str, Any]:
        return {"x": _Replay(self.batches) if self.indexed and not self.endless else self.dataset(batch_size)}

    def validation_arguments(self, batch_size: int) -> dict[str, Any]:
        return {"validation_data": self.arguments(batch_size)["x"]}


class _Replay(compat.PyDataset):
    def __init__(self, batches: tuple[Any, ...]) -> None:
        super().__init__()
        self._batches = batches

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> Any:
        return self._batches[index]


def _size(batch: Any) -> int:
    return len(leaves(batch)[0])


def read_batches(source: Any, method: str, needed: int | None, steps_option: str) -> Batches:
    """`needed` is how many batches training can consume, if `steps_option` limits it."""
    indexed, stream, endless = _open(source, method)
    if endless and needed is None:
        raise WorkloadError(f"{method} returned endless input; give fit_options a {steps_option!r}")
    batches, size, count = [], 0, 0
    for item in itertools.islice(stream, needed and needed + 1):
        batches.append(_as_batch(item, method))
        size += sum(array.nbytes for array in leaves(batches[-1]))
        count += _size(batches[-1])
        if size > MAX_DATASET_BYTES or count > MAX_DATASET_EXAMPLES:
            raise too_long(method, count, size, steps_option)
    if not count:
        raise WorkloadError(f"{method} returned no examples")
    return Batches(tuple(batches[:needed]), indexed, endless=needed is not None and len(batches) > needed)


def _open(source: Any, method: str) -> tuple[bool, Iterator[Any], bool]:
    """Whether it is a PyDataset, its batches, and whether it is known to be endless."""
    if isinstance(source, tf.data.Dataset):
        return False, iter(source), bool(source.cardinality() == tf.data.INFINITE_CARDINALITY)
    if isinstance(source, compat.PyDataset):
        length = len(source) if hasattr(source, "__len__") else source.num_batches
        indices = itertools.count() if length is None else range(length)
        return True, (source[index] for index in indices), length is None
    if isinstance(source, Iterator):
        return False, source, False
    raise WorkloadError(
        f"{method} must return a PyDataset, a generator or a batched tf.data.Dataset, not {type(source).__name__}"
    )


def _as_batch(item: Any, method: str) -> Any:
    parts = item if isinstance(item, tuple) else (item,)
    if any(isinstance(leaf, tf.RaggedTensor | tf.SparseTensor) for leaf in leaves(parts)):
        raise WorkloadError(f"{method} returned ragged or sparse tensors; pad them to dense ones")
    batch = map_arrays(np.array, parts)  # a copy, since a generator may fill one buffer again and again
    lengths = sorted({len(array) if array.ndim else -1 for array in leaves(batch)})
    if len(lengths) != 1 or lengths[0] < 0:
        raise WorkloadError(f"{method} returned something that is no batch: its arrays differ in length or have none")
    return batch
