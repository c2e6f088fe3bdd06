"""Input that comes in batches. It is read once, and then replayed as a PyDataset if it was one, or else as a dataset.

It is never replayed as a generator: Keras cannot rewind one, and under a strategy it uses up batches before the first
step.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distbench.backends import active_framework, keras_compat
from distbench.backends.arrays import digest, leaves, map_arrays
from distbench.core.errors import WorkloadError
from distbench.runtime.training.limits import MAX_DATASET_BYTES, MAX_DATASET_EXAMPLES, too_long


@dataclass(frozen=True)
class Batches:
    """Batches that are held in memory. The methods match those of `Examples`, but ignore their `batch_size`."""

    batches: tuple[Any, ...]
    from_py_dataset: bool
    endless: bool = False
    """Whether the source had more batches than were read. If so, these batches are repeated."""
    from_generator: bool = False

    def __len__(self) -> int:
        """The number of examples in all batches."""
        return sum(map(_batch_size, self.batches))

    @property
    def chunks(self) -> tuple[Any, ...]:
        """All of the input, in pieces that each have the form of a batch."""
        return self.batches

    def map(self, function: Callable[[Any], Any]) -> "Batches":
        """Returns the input with the function applied to each of its `chunks`."""
        return replace(self, batches=tuple(map(function, self.batches)))

    def whole_batches(self, batch_size: int) -> "Batches":
        """Returns the input without a last batch that is shorter than the first."""
        is_short = _batch_size(self.batches[-1]) < _batch_size(self.batches[0])
        return replace(self, batches=self.batches[:-1]) if is_short else self

    def rearranged(self, rows: Callable[[Any], Any], batch_size: int) -> "Batches":
        return self.map(lambda batch: map_arrays(rows, batch))

    def sizes(self) -> set[int]:
        """The sizes that the batches have."""
        return set(map(_batch_size, self.batches))

    def digest(self) -> str:
        return digest(self.batches)

    def first_size(self, batch_size: int) -> int:
        """The size of the first batch."""
        return _batch_size(self.batches[0])

    def dataset(self, batch_size: int) -> Any:
        return active_framework().inputs.dataset_of_batches(self.batches, endless=self.endless)

    def arguments(self, batch_size: int) -> dict[str, Any]:
        """The keyword arguments that pass this input to fit() or evaluate()."""
        return {
            "x": _ReplayDataset(self.batches) if self.from_py_dataset and not self.endless else self.dataset(batch_size)
        }

    def validation_arguments(self, batch_size: int) -> dict[str, Any]:
        return {"validation_data": self.arguments(batch_size)["x"]}


class _ReplayDataset(keras_compat.PyDataset):
    def __init__(self, batches: tuple[Any, ...]) -> None:
        super().__init__()
        self._batches = batches

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> Any:
        return map_arrays(active_framework().inputs.to_tensor, self._batches[index])


def _batch_size(batch: Any) -> int:
    return len(leaves(batch)[0])


def is_pipeline(source: Any) -> bool:
    """Whether fit() takes it batch by batch, unlike arrays."""
    inputs = active_framework().inputs
    return (
        inputs.is_dataset(source)
        or inputs.is_distributed(source)
        or isinstance(source, keras_compat.PyDataset | Iterator)
    )


def read_batches(
    source: Any, method: str, needed: int | None, steps_option: str, enough_bytes: float = math.inf
) -> Batches:
    """Reads into memory the batches that the workload's `method` has returned.

    `needed` is how many batches training can consume, or None if the fit option `steps_option` does not limit that.
    Fewer are read if they take more than `enough_bytes`.
    """
    from_py_dataset, stream, endless = _open_source(source, method)
    if endless and needed is None:
        raise WorkloadError(f"{method} returned endless input; give fit_options a {steps_option!r}")
    batches, size, count = [], 0, 0
    for item in itertools.islice(stream, needed and needed + 1):
        batches.append(_as_batch(item, method))
        size += sum(array.nbytes for array in leaves(batches[-1]))
        count += _batch_size(batches[-1])
        if size > enough_bytes and len(batches) > 1:
            needed = len(batches) - 1
            break
        if size > MAX_DATASET_BYTES or count > MAX_DATASET_EXAMPLES:
            raise too_long(method, count, size, steps_option)
    if not count:
        raise WorkloadError(f"{method} returned no examples")
    has_more = needed is not None and len(batches) > needed
    return Batches(tuple(batches[:needed]), from_py_dataset, has_more, from_generator=isinstance(source, Iterator))


def _open_source(source: Any, method: str) -> tuple[bool, Iterator[Any], bool]:
    """Returns whether the source is a PyDataset, an iterator over its batches, and whether it is known not to end."""
    inputs = active_framework().inputs
    if inputs.is_dataset(source):
        return False, iter(source), inputs.is_endless(source)
    if isinstance(source, keras_compat.PyDataset):
        batch_count = len(source) if hasattr(source, "__len__") else source.num_batches
        indices = itertools.count() if batch_count is None else range(batch_count)
        return True, (source[index] for index in indices), batch_count is None
    if isinstance(source, Iterator):
        return False, source, False
    raise WorkloadError(
        f"{method} must return a PyDataset, a generator or a batched tf.data.Dataset, not {type(source).__name__}"
    )


def _as_batch(item: Any, method: str) -> Any:
    parts = item if isinstance(item, tuple) else (item,)
    # It is a copy, since a generator may fill one buffer again and again.
    batch = map_arrays(lambda each: np.array(active_framework().inputs.to_array(each)), parts)
    lengths = sorted({len(array) if array.ndim else -1 for array in leaves(batch)})
    if len(lengths) != 1 or lengths[0] < 0:
        raise WorkloadError(f"{method} returned something that is no batch: its arrays differ in length or have none")
    return batch
