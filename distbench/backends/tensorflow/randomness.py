"""Replaces TensorFlow's random draws, so that trainings can be compared across strategies and versions."""

import contextlib
import importlib
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import keras
import tensorflow as tf

from distbench.backends.framework import SHUFFLE
from distbench.backends.seeding import DISTRIBUTIONS, Streams

# Keras 2 reaches TensorFlow through tf.compat.v2, whose modules are other objects with the same functions.
TF_ROOTS = (tf, tf.compat.v2)

_RANDOM_OPERATION = re.compile("Random|Multinomial|TruncatedNormal|SampleDistorted|StatelessShuffle")
_SHUFFLE = re.compile("Shuffle(AndRepeat)?Dataset")
_DRAWS = [(f"{prefix}{kind}", kind) for kind in DISTRIBUTIONS for prefix in ("", "stateless_")]


@contextlib.contextmanager
def replace_draws(draw: Callable[[str, dict[str, Any]], Any]) -> Iterator[None]:
    """Routes TensorFlow's normal and uniform draws through `draw(kind, arguments)`.

    If `draw` returns None, the original operation runs.
    """

    def replacement(original: Any, kind: str) -> Any:
        def replaced(*args: Any, **kwargs: Any) -> Any:
            bound = inspect.signature(original).bind(*args, **kwargs)
            bound.apply_defaults()
            drawn = draw(kind, bound.arguments)
            return original(*args, **kwargs) if drawn is None else drawn

        return tf.autograph.experimental.do_not_convert(replaced)

    with contextlib.ExitStack() as patches:
        for module in {root.random for root in TF_ROOTS}:
            for name, kind in _DRAWS:
                patches.enter_context(mock.patch.object(module, name, replacement(getattr(module, name), kind)))
        yield


@contextlib.contextmanager
def watching_draws(drawn: set[str], *, shuffles: bool = False) -> Iterator[set[str]]:
    """Adds the names of random operations to `drawn`, and SHUFFLE with `shuffles`. It also sees tf.image's."""
    callbacks = importlib.import_module("tensorflow.python.framework.op_callbacks")

    def note(operation: str | bytes, *args: Any, **kwargs: Any) -> None:
        if _RANDOM_OPERATION.search(name := tf.compat.as_str(operation)):
            drawn.add(name)
        elif shuffles and _SHUFFLE.match(name):
            drawn.add(SHUFFLE)

    callbacks.add_op_callback(note)
    try:
        yield drawn
    finally:
        callbacks.remove_op_callback(note)


@contextlib.contextmanager
def numpy_initializers(seed: int) -> Iterator[None]:
    """Makes initializers draw from NumPy inside this context. Their scales and any loaded weights are unaffected."""
    streams = Streams(seed)

    def draw(kind: str, arguments: dict[str, Any]) -> Any:
        dtype = tf.as_dtype(arguments["dtype"])
        if not (dtype.is_floating and tf.executing_eagerly()):
            return None
        return tf.constant(streams.draw(kind, arguments).astype(dtype.as_numpy_dtype))

    def orthogonal(initializer: Any, shape: Any, dtype: Any = None, **kwargs: Any) -> Any:
        return tf.cast(streams.orthogonal(shape, initializer.gain), dtype or "float32")

    with replace_draws(draw), mock.patch.object(keras.initializers.Orthogonal, "__call__", orthogonal):
        yield
