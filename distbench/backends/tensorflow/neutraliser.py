"""Switches off what differs between replicas and one device by design."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import keras
import tensorflow as tf

from distbench.backends.neutralising import KerasNeutraliser
from distbench.backends.seeding import shift_and_scale
from distbench.backends.tensorflow.randomness import TF_ROOTS, replace_draws

# Random operations that are not replaced by a constant. Their use is only recorded.
_OTHER_DRAWS = ("categorical", "gamma", "poisson", "binomial", "shuffle")


class TensorFlowNeutraliser(KerasNeutraliser):
    """Makes dropout, random draws and batch normalisation independent of how a batch is split.

    For randomness it replaces TensorFlow's operations and not Keras's layers, so a user's own layers are covered too.
    """

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        normalization = keras.layers.BatchNormalization
        patches = {(normalization, "call"): self._normalise_per_example(normalization.call)}
        for root in TF_ROOTS:
            patches[root.nn, "dropout"] = self._dropout
            patches[root.nn.experimental, "stateless_dropout"] = self._dropout
            patches[root.nn.experimental, "general_dropout"] = self._dropout
            for kind in _OTHER_DRAWS:
                for name in (kind, f"stateless_{kind}"):
                    if hasattr(root.random, name):
                        patches[root.random, name] = self._record_calls(getattr(root.random, name), kind)
        with replace_draws(self._central_value), contextlib.ExitStack() as applied:
            for (owner, name), replacement in patches.items():
                applied.enter_context(mock.patch.object(owner, name, replacement))
            yield

    def _central_value(self, kind: str, arguments: dict[str, Any]) -> Any:
        """Replaces a random draw by the centre of its distribution. None leaves the draw as it is."""
        if arguments.get("minval", 0) is None:  # these are raw bits, which are drawn to seed something else
            return None
        self.neutralised.add("random draws")
        dtype = arguments["dtype"]
        shift, scale = (tf.cast(value, "float32") for value in shift_and_scale(kind, arguments))
        centre = shift + scale / 2 if kind == "uniform" else shift
        return tf.zeros(arguments["shape"], dtype) + tf.cast(centre, dtype)

    def _with_unit_mean_square(self, inputs: Any, epsilon: float) -> Any:
        values = tf.cast(inputs, "float32")
        square = tf.reduce_mean(tf.square(values), list(range(1, values.shape.rank)), keepdims=True)
        return tf.cast(values * tf.math.rsqrt(square + epsilon), inputs.dtype)
