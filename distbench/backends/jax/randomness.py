"""Replaces and watches random draws on JAX, so that trainings can be compared across versions and backends."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
import keras

from distbench.backends import keras_compat
from distbench.backends.seeding import DISTRIBUTIONS, Streams

# The functions of jax.random that draw numbers, apart from those in DISTRIBUTIONS.
OTHER_DRAWS = ("bernoulli", "beta", "binomial", "categorical", "choice", "gamma", "permutation", "poisson", "randint")

KERAS_RANDOM = keras_compat.private_module("backend").random
_STATELESS_SCOPE = keras_compat.private_module("backend.common.stateless_scope")


@contextlib.contextmanager
def wrapping_draws(kinds: tuple[str, ...], wrap: Callable[[Any, str], Any]) -> Iterator[None]:
    """Replaces each of these functions of jax.random by `wrap(function, kind)`."""
    with mock.patch.multiple(jax.random, **{kind: wrap(getattr(jax.random, kind), kind) for kind in kinds}):
        yield


@contextlib.contextmanager
def watching_draws() -> Iterator[set[str]]:
    """Implements `Framework.watching_draws`."""
    drawn: set[str] = set()

    def noting(function: Any, kind: str) -> Any:
        def noted(*args: Any, **kwargs: Any) -> Any:
            drawn.add(kind)
            return function(*args, **kwargs)

        return noted

    with wrapping_draws(DISTRIBUTIONS + OTHER_DRAWS, noting):
        yield drawn


def arguments_of(function: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """The arguments of a call by name, with the defaults."""
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.arguments


@contextlib.contextmanager
def numpy_initializers(seed: int) -> Iterator[None]:
    """Makes initializers draw from NumPy inside this context, the very values that they get on TensorFlow."""
    kept, discarded = Streams(seed), Streams(seed)

    def streams() -> Streams:
        """While Keras traces a model to build it, each variable gets a stand-in, which must not use up its numbers."""
        return discarded if _STATELESS_SCOPE.in_stateless_scope() else kept

    def draw(original: Any, kind: str, *args: Any, **kwargs: Any) -> Any:
        arguments = arguments_of(original, *args, **kwargs)
        if any(isinstance(each, jax.core.Tracer) for each in arguments.values()):
            return original(*args, **kwargs)
        return _tensor(streams().draw(kind, arguments), arguments["dtype"])

    def orthogonal(initializer: Any, shape: Any, dtype: Any = None, **kwargs: Any) -> Any:
        return _tensor(streams().orthogonal(shape, initializer.gain), dtype)

    draws: dict[str, Any] = {kind: functools.partial(draw, getattr(KERAS_RANDOM, kind), kind) for kind in DISTRIBUTIONS}
    with (
        mock.patch.multiple(KERAS_RANDOM, **draws),
        mock.patch.object(keras.initializers.Orthogonal, "__call__", orthogonal),
    ):
        yield


def _tensor(values: Any, dtype: Any) -> Any:
    return jax.numpy.asarray(values.astype(jax.numpy.dtype(dtype or keras.config.floatx())))
