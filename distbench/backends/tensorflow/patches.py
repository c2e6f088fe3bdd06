"""Patches to TensorFlow and Keras that save time or prevent false failures, without changing any result."""

import functools
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from distbench.backends.arrays import digest, leaves, map_arrays
from distbench.backends.keras_compat import private_module

# The cache holds one dataset each for training, validation and evaluation.
_MAX_CACHED_DATASETS = 3

# Larger arrays are not cached, since hashing them takes longer than tracing a new dataset.
_MAX_CACHED_BYTES = 32 * 2**20


def disable_autotuning() -> None:
    """Switches off tf.data's autotuner for every iterator, including those that a strategy makes for its devices.

    The autotuner's thread can miss the signal to stop (TensorFlow's Model::OptimizeLoop), and dropping an iterator then
    blocks for up to a minute. On few cores that happens often, and would be mistaken for a hang.
    """
    finalise = getattr(tf.data.Dataset, "_apply_debug_options", None)
    if finalise is None:
        return

    def without_autotuning(dataset: Any) -> Any:
        options = tf.data.Options()
        options.autotune.enabled = False
        return finalise(dataset).with_options(options)

    tf.data.Dataset._apply_debug_options = without_autotuning


def cache_array_datasets() -> None:
    """Caches the datasets that Keras 3 makes from arrays. Otherwise it traces a new one each time it gets them."""
    try:
        adapter = private_module("trainers.data_adapters.array_data_adapter").ArrayDataAdapter
        original = adapter.get_tf_dataset
    except (ImportError, AttributeError):
        return
    cache: dict[str, Any] = {}

    def get_tf_dataset(self: Any) -> Any:
        inputs = getattr(self, "_inputs", None)
        arrays = leaves(inputs)
        is_numeric = arrays and all(isinstance(each, np.ndarray) and each.dtype.kind in "fiub" for each in arrays)
        if not is_numeric or getattr(self, "_shuffle", True) or sum(each.nbytes for each in arrays) > _MAX_CACHED_BYTES:
            return original(self)
        signature = map_arrays(lambda array: f"{array.dtype}{array.shape}", inputs)
        key = repr((signature, digest(inputs), getattr(self, "_batch_size", id(self))))
        cache[key] = cache.pop(key) if key in cache else original(self)
        if len(cache) > _MAX_CACHED_DATASETS:
            del cache[next(iter(cache))]
        return cache[key]

    adapter.get_tf_dataset = get_tf_dataset


def keep_generated_code_in(folder: Path) -> None:
    """Makes AutoGraph write its temporary files, one for each function, into this folder.

    AutoGraph removes them only when Python exits normally, which a worker never does.
    """
    loader: Any = sys.modules.get("tensorflow.python.autograph.pyct.loader")
    if hasattr(loader, "tempfile"):
        loader.tempfile = SimpleNamespace(NamedTemporaryFile=functools.partial(tempfile.NamedTemporaryFile, dir=folder))


def allow_own_batch_callbacks() -> None:
    """Lets distbench's callbacks see every step under a parameter server, which Keras 2 refuses to all callbacks.

    Such a callback makes fit() wait for each step, and that is the lockstep. A workload's own are still refused.
    """
    callback_list = keras.callbacks.CallbackList
    refuse = getattr(callback_list, "_disallow_batch_hooks_in_ps_strategy", None)
    if refuse is None:
        return

    def refuse_others(self: Any) -> None:
        others = [each for each in self.callbacks if not type(each).__module__.startswith("distbench.runtime.")]
        refuse(SimpleNamespace(callbacks=others))

    callback_list._disallow_batch_hooks_in_ps_strategy = refuse_others


def read_batches_on_the_host() -> None:
    """Makes each replica take its batch straight from the worker's iterator, without prefetching it to its device.

    The batches stay the same. Setting the prefetching up takes as long as a dozen steps, in every epoch and evaluation.
    It could hide a fault in how Keras drives an iterator, so only a brief look uses it.
    """
    input_lib: Any = sys.modules["tensorflow.python.distribute.input_lib"]

    def next_of_each(self: Any, name: str | None = None) -> list[Any]:
        with tf.device(self._worker):
            return [self._iterator.get_next() for _ in self._devices]

    def optional_of_each(self: Any) -> list[Any]:
        with tf.device(self._worker):
            return [self._iterator.get_next_as_optional() for _ in self._devices]

    input_lib._should_use_multi_device_iterator = lambda options: False
    input_lib._SingleWorkerDatasetIteratorBase.get_next_as_list = next_of_each
    input_lib._SingleWorkerDatasetIteratorBase.get_next_as_optional_list = optional_of_each
