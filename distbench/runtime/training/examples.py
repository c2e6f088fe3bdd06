"""Unbatched input. It is read once into arrays, so that every training sees the same batches."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distbench.backends import active_framework
from distbench.backends.arrays import digest, is_text, leaves, map_arrays
from distbench.core.errors import WorkloadError
from distbench.runtime.training.limits import MAX_DATASET_BYTES, MAX_DATASET_EXAMPLES, too_long


@dataclass(frozen=True)
class Examples:
    """Examples that are held in memory as arrays."""

    arrays: Any
    """(x,), (x, y) or (x, y, sample_weight), each an array or a nest of them."""
    from_dataset: bool = False
    """Whether the workload returned a dataset, and not arrays."""
    endless: bool = False
    """Whether that dataset had more examples than were read. If so, these examples are repeated."""

    def __len__(self) -> int:
        return len(leaves(self.arrays)[0])

    def select(self, index: Any) -> "Examples":
        """Returns the examples at a slice or an array of indices."""
        return replace(self, arrays=map_arrays(lambda array: array[index], self.arrays))

    @property
    def chunks(self) -> tuple[Any, ...]:
        return (self.arrays,)

    def map(self, function: Callable[[Any], Any]) -> "Examples":
        return replace(self, arrays=function(self.arrays))

    def whole_batches(self, batch_size: int) -> "Examples":
        """Returns the examples without those of a short last batch, unless that is the only one."""
        return (
            self if self.endless or len(self) < batch_size else self.select(slice(len(self) - len(self) % batch_size))
        )

    def rearranged(self, rows: Callable[[Any], Any], batch_size: int) -> "Examples":
        """Returns the examples with the rows of each batch chosen by `rows`, which takes and returns an array."""
        batches = np.split(np.arange(len(self)), range(batch_size, len(self), batch_size))
        return self.select(np.concatenate([rows(each) for each in batches]))

    def digest(self) -> str:
        return digest(self.arrays)

    def first_size(self, batch_size: int) -> int:
        """The batch size to record. `Batches` has the same method, and returns the size of its first batch."""
        return batch_size

    def dataset(self, batch_size: int) -> Any:
        arrays = self.arrays if self.from_dataset else with_tuples(self.arrays)
        return active_framework().inputs.dataset_of_examples(arrays, batch_size, endless=self.endless)

    def arguments(self, batch_size: int) -> dict[str, Any]:
        """The keyword arguments that pass this input to fit() or evaluate().

        Arrays are passed as arrays and a dataset as a dataset, since Keras handles the two differently.
        """
        if self.from_dataset:
            return {"x": self.dataset(batch_size)}
        return dict(
            zip(("x", "y", "sample_weight"), with_text_tensors(self.arrays), strict=False), batch_size=batch_size
        )

    def validation_arguments(self, batch_size: int) -> dict[str, Any]:
        return {"validation_data": self.dataset(batch_size) if self.from_dataset else with_text_tensors(self.arrays)}


def with_tuples(nest: Any) -> Any:
    """Turns a nest's lists into tuples and drops a missing `sample_weight`, as tf.data needs."""
    if isinstance(nest, dict):
        return {name: with_tuples(each) for name, each in nest.items()}
    return tuple(with_tuples(each) for each in nest if each is not None) if isinstance(nest, list | tuple) else nest


def with_text_tensors(arrays: Any) -> Any:
    """The arrays, with strings and ragged or sparse rows converted to tensors, since only then does Keras take them."""
    inputs = active_framework().inputs
    return map_arrays(lambda array: inputs.text_tensor(array) if is_text(array) else inputs.to_tensor(array), arrays)


def read_examples(data: Any, method: str, needed: int | None, steps_option: str) -> Examples:
    """Reads into memory the examples that the workload's `method` has returned.

    `needed` is how many examples training can consume, or None if the fit option `steps_option` does not limit that.
    """
    if active_framework().inputs.is_dataset(data):
        examples = _read_dataset(data, method, needed, steps_option)
    elif isinstance(data, tuple | list) and len(data) in (2, 3):
        examples = Examples(tuple(_as_arrays(part) for part in data))
    else:
        raise WorkloadError(
            f"{method} must return (x, y), (x, y, sample_weight) or an unbatched tf.data.Dataset, "
            f"not {type(data).__name__}; input that is already batched belongs in batches()"
        )
    lengths = sorted({len(array) if array.ndim else 0 for array in leaves(examples.arrays)})
    if len(lengths) > 1:
        raise WorkloadError(f"{method} returned arrays of different lengths: {lengths}")
    if lengths in ([], [0]):
        raise WorkloadError(f"{method} returned no examples")
    return examples


def _as_arrays(part: Any) -> Any:
    if isinstance(part, dict):
        return {name: _as_arrays(value) for name, value in part.items()}
    if isinstance(part, tuple | list) and all(hasattr(item, "shape") and item.shape != () for item in part):
        return type(part)(_as_arrays(item) for item in part)
    if part is None:
        return None
    array = active_framework().inputs.to_array(part)
    return array.astype(object) if array.dtype.kind in "SU" else array


def _read_dataset(dataset: Any, method: str, needed: int | None, steps_option: str) -> Examples:
    inputs = active_framework().inputs
    if needed is None and inputs.is_endless(dataset):
        raise WorkloadError(f"{method} returned an endless dataset; give fit_options a {steps_option!r}")
    chunks, size, count = [], 0, 0
    for chunk in inputs.read_examples(dataset, None if needed is None else needed + 1, method):
        chunks.append(chunk)
        size += sum(array.nbytes for array in leaves(chunk))
        count += len(leaves(chunk)[0])
        if size > MAX_DATASET_BYTES or count > MAX_DATASET_EXAMPLES:
            raise too_long(method, count, size, steps_option)
    if not chunks:
        raise WorkloadError(f"{method} returned no examples")
    arrays = inputs.map_structure(lambda *parts: np.concatenate(parts), *chunks)
    examples = Examples(arrays if isinstance(arrays, tuple) else (arrays,), from_dataset=True)
    if needed is not None and count > needed:
        return replace(examples.select(slice(needed)), endless=True)
    return examples
