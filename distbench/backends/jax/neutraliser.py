"""What is switched off on JAX.

Replicas run one program on the whole batch, so dropout and batch statistics are the same as on one device, and stay on.
They are switched off only in a reference that other stacks are compared with: another release draws other numbers, and
TensorFlow's references have both off.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import keras

from distbench.backends import keras_compat
from distbench.backends.jax import randomness
from distbench.backends.jax.variables import JaxVariable
from distbench.backends.neutralising import KerasNeutraliser
from distbench.backends.seeding import DISTRIBUTIONS

_NORMALIZATION = keras.layers.BatchNormalization

# What jax.random calls the lower and the upper bound of a uniform and of a truncated normal distribution.
_BOUNDS = (("minval", "lower"), ("maxval", "upper"))


class JaxNeutraliser(KerasNeutraliser):
    """Switches off the same things as on TensorFlow."""

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        call, may_change = self._normalise_per_example(_NORMALIZATION.call), False

        @functools.wraps(call)
        def noted_call(layer: Any, *args: Any, **kwargs: Any) -> Any:
            nonlocal may_change
            outputs = call(layer, *args, **kwargs)
            may_change |= layer.trainable and layer.name not in self.normalising
            return outputs

        with (
            mock.patch.object(_NORMALIZATION, "call", noted_call),
            mock.patch.object(randomness.KERAS_RANDOM, "dropout", self._dropout),
            randomness.wrapping_draws(DISTRIBUTIONS, lambda *draw: functools.partial(self._central_value, *draw)),
            randomness.wrapping_draws(randomness.OTHER_DRAWS, self._record_calls),
        ):
            yield
        if may_change:  # JAX keeps a step's trace even for a new jit, so evaluation would miss what training changes
            jax.clear_caches()

    def _central_value(self, function: Any, kind: str, *args: Any, **kwargs: Any) -> Any:
        self.neutralised.add("random draws")
        arguments = randomness.arguments_of(function, *args, **kwargs)
        low, high = (arguments.get(one, arguments.get(other, 0)) for one, other in _BOUNDS)
        return jnp.zeros_like(function(*args, **kwargs)) + (low + high) / 2

    def _with_unit_mean_square(self, inputs: Any, epsilon: float) -> Any:
        values = inputs.astype("float32")
        square = jnp.mean(jnp.square(values), tuple(range(1, values.ndim)), keepdims=True)
        return (values / jnp.sqrt(square + epsilon)).astype(inputs.dtype)


class JaxWatcher(JaxNeutraliser):
    """Leaves randomness and batch statistics on, and notes their use in `left_on`."""

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        call = _NORMALIZATION.call

        @functools.wraps(call)
        def watched_call(layer: Any, inputs: Any, training: Any = None, **kwargs: Any) -> Any:
            if keras_compat.uses_own_batch_statistics(layer, training):
                self.left_on.add("BatchNormalization")
            return call(layer, inputs, training=training, **kwargs)

        with mock.patch.object(_NORMALIZATION, "call", watched_call), randomness.watching_draws() as drawn:
            yield
        if drawn:
            self.left_on.add("random draws")

    def rewind(self, model: Any) -> None:
        """A seed generator's state is its seed and the number of draws so far."""
        for state in map(JaxVariable, keras_compat.seed_states(model)):
            state.assign([next(state.read_replicas())[0], 0])
