"""Converts between NumPy arrays and TensorFlow's nests, tensors and datasets."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from distbench.backends.framework import Inputs
from distbench.backends.tensorflow import patches
from distbench.core.errors import Skip, WorkloadError

# A dataset is read in chunks of this many examples, which is far quicker than one by one.
_CHUNK = 256


def run_only_tf_data() -> None:
    """Prepares TensorFlow to serve another backend's input, and to leave the GPUs to that backend."""
    tf.config.set_visible_devices([], "GPU")
    patches.disable_autotuning()


class TensorFlowInputs(Inputs):
    has_tf_data = True

    def flatten(self, nest: Any) -> list[Any]:
        return list(tf.nest.flatten(nest))

    def map_structure(self, function: Callable[..., Any], *nests: Any) -> Any:
        return tf.nest.map_structure(function, *nests)

    def is_ragged_or_sparse(self, tensor: Any) -> bool:
        return isinstance(tensor, tf.RaggedTensor | tf.SparseTensor)

    def text_tensor(self, array: Any) -> Any:
        return tf.constant(array, tf.string)

    def look_up_text(self, table: Any, places: Any) -> Any:
        places = tf.convert_to_tensor(places)
        return places if places.dtype == tf.string else tf.gather(self.text_tensor(table), tf.cast(places, "int64"))

    def is_dataset(self, data: Any) -> bool:
        return isinstance(data, tf.data.Dataset)

    def is_endless(self, dataset: Any) -> bool:
        return bool(dataset.cardinality() == tf.data.INFINITE_CARDINALITY)

    def read_examples(self, dataset: Any, limit: int | None, method: str) -> Iterator[Any]:
        specs = tf.nest.flatten(dataset.element_spec)
        if not all(isinstance(spec, tf.TensorSpec) for spec in specs):
            raise Skip(
                f"{method} returned ragged or sparse tensors, which distbench cannot replay; pad them to dense ones"
            )
        if all(spec.shape.rank and spec.shape[0] is None for spec in specs):
            raise WorkloadError(f"{method} returned a dataset that looks batched; return it from batches() instead")
        yield from (dataset if limit is None else dataset.take(limit)).batch(_CHUNK).as_numpy_iterator()

    def dataset_of_examples(self, arrays: Any, batch_size: int, *, endless: bool) -> Any:
        dataset = tf.data.Dataset.from_tensor_slices(arrays)
        return (dataset.repeat() if endless else dataset).batch(batch_size)

    def dataset_of_batches(self, batches: Sequence[Any], *, endless: bool) -> Any:
        signature = tf.nest.map_structure(_spec_of, *batches)
        dataset = tf.data.Dataset.from_generator(lambda: iter(batches), output_signature=signature)
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(len(batches)))
        return dataset.repeat() if endless else dataset


def _spec_of(*arrays: Any) -> Any:
    """The TensorSpec of one input, given its array in each batch. A dimension that varies is left unknown."""
    sizes = zip(*(array.shape[1:] for array in arrays), strict=True)
    shape = [None, *(each[0] if len(set(each)) == 1 else None for each in sizes)]
    return tf.TensorSpec(shape, tf.string if arrays[0].dtype == object else arrays[0].dtype)
