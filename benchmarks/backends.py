"""What lets one workload run on Keras 3 with either backend, and on Keras 2."""

from typing import Any

import keras

from distbench import Skip


def ops() -> Any:
    """Returns keras.ops. Keras 2 has none, but TensorFlow's NumPy API has the same functions."""
    return keras.ops if hasattr(keras, "ops") else tensorflow("Keras 2").experimental.numpy


def on_jax() -> bool:
    return bool(keras.backend.backend() == "jax")


def tensorflow(subject: str) -> Any:
    """Imports TensorFlow for a workload whose subject is a part of it, or skips the workload on JAX."""
    if on_jax():
        raise Skip(f"its subject is {subject}, which only TensorFlow has")
    import tensorflow as tf

    return tf
