"""Takes randomness out of the stack's hands, so that runs can be compared across strategies and versions."""

import contextlib
import functools
import inspect
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from distbench.train import compat

_DISTRIBUTIONS = ("normal", "truncated_normal", "uniform")
_DRAWS = [(f"{prefix}{kind}", kind) for kind in _DISTRIBUTIONS for prefix in ("", "stateless_")]
_OTHER_DRAWS = ("categorical", "gamma", "poisson", "binomial", "shuffle")

# Leaves room for gradients up to 256 in float16, and still lifts small ones out of its subnormal range.
_SAFE_LOSS_SCALE = 256.0


class Streams:
    """Frozen NumPy streams keyed by a label and how often it was asked for, not by the order of all calls."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._asked: Counter[str] = Counter()

    def next(self, *label: object) -> np.random.RandomState:
        key = repr(label)
        self._asked[key] += 1
        return np.random.RandomState([self._seed, zlib.crc32(key.encode()), self._asked[key]])

    def signs(self, shape: tuple[int, ...]) -> Any:
        return self.next("signs", shape).randint(2, size=shape, dtype="int8") * np.int8(2) - np.int8(1)


def seed_everything(seed: int) -> None:
    """Python, NumPy, TensorFlow and Keras, and also `np.random.default_rng()` called without a seed."""
    keras.utils.set_random_seed(seed)
    default_rng = inspect.unwrap(np.random.default_rng)

    @functools.wraps(default_rng)
    def seeded_rng(seed: Any = None) -> Any:
        return default_rng(np.random.randint(2**31) if seed is None else seed)

    np.random.default_rng = seeded_rng


@contextlib.contextmanager
def _replace_draws(draw: Callable[[str, dict[str, Any]], Any]) -> Iterator[None]:
    """Route TensorFlow's common draws through `draw(kind, arguments)`; None means the real one."""

    def replacement(original: Any, kind: str) -> Any:
        def replaced(*args: Any, **kwargs: Any) -> Any:
            bound = inspect.signature(original).bind(*args, **kwargs)
            bound.apply_defaults()
            drawn = draw(kind, bound.arguments)
            return original(*args, **kwargs) if drawn is None else drawn

        return tf.autograph.experimental.do_not_convert(replaced)

    with contextlib.ExitStack() as patches:
        for name, kind in _DRAWS:
            replaced = replacement(getattr(tf.random, name), kind)
            patches.enter_context(mock.patch.object(tf.random, name, replaced))
        yield


def _shift_and_scale(kind: str, arguments: dict[str, Any]) -> tuple[Any, Any]:
    if kind == "uniform":
        low, high = arguments["minval"], arguments["maxval"]
        return low, (1 if high is None else high) - low
    return arguments["mean"], arguments["stddev"]


def numpy_initializers(seed: int) -> contextlib.AbstractContextManager[None]:
    """While a model is built, its initializers draw from NumPy. Scales and loaded weights stay as they are."""
    streams = Streams(seed)

    def draw(kind: str, arguments: dict[str, Any]) -> Any:
        dtype = tf.as_dtype(arguments["dtype"])
        if not (dtype.is_floating and tf.executing_eagerly()):
            return None
        shape = tuple(int(size) for size in arguments["shape"])
        stream = streams.next(kind, shape)
        values = stream.random_sample(shape) if kind == "uniform" else stream.standard_normal(shape)
        while kind == "truncated_normal" and (outside := np.abs(values) > 2).any():
            values[outside] = stream.standard_normal(int(outside.sum()))
        shift, scale = (np.asarray(value, "float64") for value in _shift_and_scale(kind, arguments))
        return tf.constant(np.asarray(shift + scale * values).astype(dtype.as_numpy_dtype))

    return _replace_draws(draw)


class Neutraliser:
    """Switches off what differs between replicas and one device by design, and notes what it met.

    It works on TensorFlow's operations, not on a list of layers, so a user's own layers are covered too.
    """

    def __init__(self) -> None:
        self.neutralised: set[str] = set()
        self.random_left: set[str] = set()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        normalization = keras.layers.BatchNormalization
        patches = [
            (tf.nn, "dropout", self._dropout),
            (tf.nn.experimental, "stateless_dropout", self._dropout),
            (normalization, "call", self._with_moving_statistics(normalization.call)),
            *(
                (tf.random, name, self._noted(getattr(tf.random, name), kind))
                for kind in _OTHER_DRAWS
                for name in (kind, f"stateless_{kind}")
                if hasattr(tf.random, name)
            ),
        ]
        with _replace_draws(self._central_value), contextlib.ExitStack() as applied:
            for owner, name, replacement in patches:
                applied.enter_context(mock.patch.object(owner, name, replacement))
            yield

    def lower_loss_scale(self, model: Any) -> None:
        """A dynamic loss scale starts where gradients overflow, and one device's overflow before a replica's."""
        for optimizer in compat.optimizers(model):
            if getattr(optimizer, "initial_scale", 0) > _SAFE_LOSS_SCALE and not optimizer.built:
                optimizer.initial_scale = _SAFE_LOSS_SCALE
                self.neutralised.add("loss scale search")

    def _dropout(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        self.neutralised.add("dropout")
        return x

    def _central_value(self, kind: str, arguments: dict[str, Any]) -> Any:
        if arguments.get("minval", 0) is None:  # raw bits, drawn to seed something else
            return None
        self.neutralised.add("random draws")
        dtype = arguments["dtype"]
        shift, scale = (tf.cast(value, "float32") for value in _shift_and_scale(kind, arguments))
        centre = shift + scale / 2 if kind == "uniform" else shift
        return tf.zeros(arguments["shape"], dtype) + tf.cast(centre, dtype)

    def _with_moving_statistics(self, call: Any) -> Any:
        @functools.wraps(call)
        def neutral_call(layer: Any, inputs: Any, training: Any = None, **kwargs: Any) -> Any:
            if training and layer.trainable and not layer.synchronized:
                self.neutralised.add("BatchNormalization")
                training = False
            return call(layer, inputs, training=training, **kwargs)

        return neutral_call

    def _noted(self, operation: Any, kind: str) -> Any:
        def noted(*args: Any, **kwargs: Any) -> Any:
            self.random_left.add(kind)
            return operation(*args, **kwargs)

        return noted
