"""Converts between NumPy arrays and TensorFlow's nests, tensors and datasets."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from distbench.backends.arrays import map_arrays
from distbench.backends.framework import Inputs
from distbench.backends.tensorflow import patches, uneven
from distbench.core.errors import WorkloadError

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

    def to_array(self, tensor: Any) -> Any:
        return uneven.to_array(tensor)

    def to_tensor(self, array: Any) -> Any:
        return uneven.to_tensor(array)

    def is_distributed(self, data: Any) -> bool:
        return isinstance(data, tf.distribute.DistributedDataset)

    def has_known_length(self, dataset: Any) -> bool:
        return bool(dataset.cardinality() >= 0)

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
        if all(isinstance(spec, tf.TensorSpec) and spec.shape.rank and spec.shape[0] is None for spec in specs):
            raise WorkloadError(f"{method} returned a dataset that looks batched; return it from batches() instead")
        for chunk in (dataset if limit is None else dataset.take(limit)).batch(_CHUNK):
            yield tf.nest.map_structure(uneven.to_array, chunk)

    def dataset_of_examples(self, arrays: Any, batch_size: int, *, endless: bool) -> Any:
        dataset = tf.data.Dataset.from_tensor_slices(map_arrays(uneven.to_tensor, arrays))
        return (dataset.repeat() if endless else dataset).batch(batch_size)

    def dataset_of_batches(self, batches: Sequence[Any], *, endless: bool) -> Any:
        signature = tf.nest.map_structure(uneven.spec_of, *batches)
        tensors = [map_arrays(uneven.to_tensor, each) for each in batches]
        dataset = tf.data.Dataset.from_generator(lambda: iter(tensors), output_signature=signature)
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(len(batches)))
        return dataset.repeat() if endless else dataset
