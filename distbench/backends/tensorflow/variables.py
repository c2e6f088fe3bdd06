"""Reads and writes the copies that TensorFlow keeps of a variable, one for each replica."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from distbench.backends.framework import Variable


class _ReplicatedVariable(Variable):
    def __init__(self, variable: Any) -> None:
        self._variable = variable

    def _copies(self) -> list[Any]:
        """The variable's copy on each replica, or the variable itself if its copies are combined when it is read."""
        if self._variable.synchronization == tf.VariableSynchronization.ON_READ:
            return [self._variable]
        return list(getattr(self._variable, "values", [self._variable]))

    def read_replicas(self) -> Iterator[Any]:
        return map(_read, self._copies())

    def assign(self, value: Any) -> None:
        for copy in self._copies():
            copy.assign(np.asarray(value).astype(copy.dtype.as_numpy_dtype))


def _read(variable: Any) -> Any:
    # For a plain variable, numpy() takes several times as long as the raw operation, and every step would pay that.
    if type(variable).__name__ == "ResourceVariable":
        variable = tf.raw_ops.ReadVariableOp(resource=variable.handle, dtype=variable.dtype)
    array = np.asarray(variable.numpy())
    return array.astype("float32") if variable.dtype.is_floating and array.itemsize < 4 else array


def tf_variable(variable: Any) -> Any:
    """The tf.Variable inside a Keras variable, or inside the wrapper with which Keras 2 casts it."""
    return getattr(variable, "_variable", variable) if isinstance(variable, tf.Variable) else variable.value


def numeric_variable(keras_variable: Any) -> Variable | None:
    """Wraps a Keras variable for reading and writing. It returns None unless it holds floats or integers."""
    inner = tf_variable(keras_variable)
    return _ReplicatedVariable(inner) if inner.dtype.is_floating or inner.dtype.is_integer else None


def optimizer_variables(optimizer: Any) -> list[Any]:
    """The optimizer's variables, including the learning rate, which callbacks change and Keras 2 does not list."""
    variables = optimizer.variables() if callable(optimizer.variables) else optimizer.variables
    rate = getattr(getattr(optimizer, "inner_optimizer", optimizer), "_learning_rate", None)
    unlisted = isinstance(rate, tf.Variable) and all(each is not rate for each in variables)
    return [rate, *variables] if unlisted else list(variables)
