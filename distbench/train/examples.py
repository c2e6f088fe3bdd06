"""A workload's data, drawn once into arrays so that every run sees the same batches."""

import hashlib
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from distbench.errors import WorkloadError

# A dataset of unknown length that yields more than this is taken to be endless.
MAX_DATASET_BYTES = 4 * 2**30
MAX_DATASET_EXAMPLES = 20_000_000
_CHUNK = 256


@dataclass(frozen=True)
class Examples:
    arrays: Any
    """(x,), (x, y) or (x, y, sample_weight), each an array or a nest of them."""
    from_dataset: bool = False
    endless: bool = False

    def __len__(self) -> int:
        return len(_leaves(self.arrays)[0])

    def select(self, index: Any) -> "Examples":
        picked = tf.nest.map_structure(lambda array: None if array is None else array[index], self.arrays)
        return replace(self, arrays=picked)

    def digest(self) -> str:
        digest = hashlib.sha256()
        for array in _leaves(self.arrays):
            digest.update(repr(array.tolist()).encode() if array.dtype == object else array.tobytes())
        return digest.hexdigest()[:16]

    def dataset(self, batch_size: int) -> Any:
        dataset = tf.data.Dataset.from_tensor_slices(self.arrays)
        return (dataset.repeat() if self.endless else dataset).batch(batch_size)

    def arguments(self, batch_size: int) -> dict[str, Any]:
        """For fit() or evaluate(). Arrays stay arrays and datasets datasets: Keras treats them apart."""
        if self.from_dataset:
            return {"x": self.dataset(batch_size)}
        return dict(zip(("x", "y", "sample_weight"), self.arrays, strict=False), batch_size=batch_size)


def read_examples(data: Any, method: str, needed: int | None, steps_option: str) -> Examples:
    """`needed` is how many examples training can consume, if `steps_option` limits it."""
    if isinstance(data, tf.data.Dataset):
        examples = _drain(data, method, needed, steps_option)
    elif isinstance(data, tuple | list) and len(data) in (2, 3):
        examples = Examples(tuple(_as_arrays(part) for part in data))
    else:
        raise WorkloadError(
            f"{method} must return (x, y), (x, y, sample_weight) or an unbatched tf.data.Dataset, "
            f"not {type(data).__name__}"
        )
    lengths = sorted({len(array) if array.ndim else 0 for array in _leaves(examples.arrays)})
    if len(lengths) > 1:
        raise WorkloadError(f"{method} returned arrays of different lengths: {lengths}")
    if lengths in ([], [0]):
        raise WorkloadError(f"{method} returned no examples")
    return examples


def _leaves(arrays: Any) -> list[Any]:
    return [array for array in tf.nest.flatten(arrays) if array is not None]


def _as_arrays(part: Any) -> Any:
    if isinstance(part, dict):
        return {name: _as_arrays(value) for name, value in part.items()}
    if isinstance(part, tuple | list) and all(hasattr(item, "shape") and item.shape != () for item in part):
        return type(part)(_as_arrays(item) for item in part)
    if part is None:
        return None
    array = np.asarray(part)
    return array.astype(object) if array.dtype.kind in "SU" else array


def _drain(dataset: Any, method: str, needed: int | None, steps_option: str) -> Examples:
    if needed is None and dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise WorkloadError(f"{method} returned an endless dataset; give fit_options a {steps_option!r}")
    specs = tf.nest.flatten(dataset.element_spec)
    if not all(isinstance(spec, tf.TensorSpec) for spec in specs):
        raise WorkloadError(f"{method} returned ragged or sparse tensors; pad them to dense ones")
    if all(spec.shape.rank and spec.shape[0] is None for spec in specs):
        raise WorkloadError(f"{method} returned a dataset that looks batched; leave out batch(), or call unbatch()")
    chunks, size, count = [], 0, 0
    for chunk in (dataset if needed is None else dataset.take(needed + 1)).batch(_CHUNK).as_numpy_iterator():
        chunks.append(chunk)
        size += sum(array.nbytes for array in _leaves(chunk))
        count += len(_leaves(chunk)[0])
        if size > MAX_DATASET_BYTES or count > MAX_DATASET_EXAMPLES:
            raise WorkloadError(
                f"{method} returned a dataset that is still going after {count:,} examples and "
                f"{size / 2**30:.1f} GiB; take() a part of it, or give fit_options a {steps_option!r}"
            )
    if not chunks:
        raise WorkloadError(f"{method} returned no examples")
    arrays = tf.nest.map_structure(lambda *parts: np.concatenate(parts), *chunks)
    examples = Examples(arrays if isinstance(arrays, tuple) else (arrays,), from_dataset=True)
    if needed is not None and count > needed:
        return replace(examples.select(slice(needed)), endless=True)
    return examples


@dataclass(frozen=True)
class Data:
    train: Examples
    validation: Examples | None

    @property
    def test(self) -> Examples:
        """What the trained model is judged on."""
        return replace(self.validation or self.train, endless=False)

    def shuffled(self, seed: int) -> "Data":
        return replace(self, train=self.train.select(np.random.RandomState(seed).permutation(len(self.train))))


def read_data(workload: Any) -> Data:
    options = workload.fit_options

    def read(data: Any, method: str, steps_option: str, batch_size: int, passes: int) -> Examples:
        steps = options.get(steps_option)
        return read_examples(data, method, steps and steps * batch_size * passes, steps_option)

    train = read(workload.data(), "data()", "steps_per_epoch", workload.batch_size, workload.epochs)
    if (held_out := workload.validation_data()) is not None:
        batch_size = options.get("validation_batch_size") or workload.batch_size
        return Data(train, read(held_out, "validation_data()", "validation_steps", batch_size, 1))
    if split := options.get("validation_split"):  # as Keras does: the last share, before any shuffling
        kept = math.floor(len(train) * (1 - split))
        if not 0 < kept < len(train):
            raise WorkloadError(f"validation_split={split} leaves no examples on one side of {len(train)}")
        return Data(train.select(slice(kept)), train.select(slice(kept, None)))
    return Data(train, None)
