"""Changes to TensorFlow that spare time or false hangs, and leave every result as it is."""

import functools
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from distbench.backends.arrays import digest, leaves, map_arrays
from distbench.backends.keras_compat import private_module

# For training, validation and evaluation. Larger arrays take longer to recognise than to trace for.
_DATASETS_KEPT = 3


_MOST_BYTES_KEPT = 32 * 2**20


def disable_autotuning() -> None:
    """Switch off tf.data's autotuner for every iterator, also those that a strategy makes for its devices.

    The autotuner's thread can miss the signal to stop (TensorFlow's Model::OptimizeLoop), and dropping an
    iterator then blocks for up to a minute. On few cores that happens often, and would pass for a hang.
    """
    finalise = getattr(tf.data.Dataset, "_apply_debug_options", None)
    if finalise is None:
        return

    def without_autotuning(dataset: Any) -> Any:
        options = tf.data.Options()
        options.autotune.enabled = False
        return finalise(dataset).with_options(options)

    tf.data.Dataset._apply_debug_options = without_autotuning


def keep_array_datasets() -> None:
    """Keras 3 traces a new dataset whenever it is given arrays. With this it does so once for the same arrays."""
    try:
        adapter = private_module("trainers.data_adapters.array_data_adapter").ArrayDataAdapter
        make = adapter.get_tf_dataset
    except (ImportError, AttributeError):
        return
    kept: dict[str, Any] = {}

    def get_tf_dataset(self: Any) -> Any:
        inputs = getattr(self, "_inputs", None)
        arrays = leaves(inputs)
        plain = arrays and all(isinstance(each, np.ndarray) and each.dtype.kind in "fiub" for each in arrays)
        if not plain or getattr(self, "_shuffle", True) or sum(each.nbytes for each in arrays) > _MOST_BYTES_KEPT:
            return make(self)
        forms = map_arrays(lambda array: f"{array.dtype}{array.shape}", inputs)
        key = repr((forms, digest(inputs), getattr(self, "_batch_size", id(self))))
        kept[key] = kept.pop(key) if key in kept else make(self)
        if len(kept) > _DATASETS_KEPT:
            del kept[next(iter(kept))]
        return kept[key]

    adapter.get_tf_dataset = get_tf_dataset


def keep_generated_code_in(folder: Path) -> None:
    """AutoGraph writes a temporary file for each function, and removes them at an exit that a job never reaches."""
    loader: Any = sys.modules.get("tensorflow.python.autograph.pyct.loader")
    if hasattr(loader, "tempfile"):
        loader.tempfile = SimpleNamespace(NamedTemporaryFile=functools.partial(tempfile.NamedTemporaryFile, dir=folder))
