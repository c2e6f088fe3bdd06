"""Everything that knows a framework beneath Keras.

A backend has two halves. `base.Backend` is what the host needs to know, and imports no framework.
`framework.Framework` is what runs inside a stack. To add a backend, implement both and list it in `BACKENDS`.
"""

import functools
import os

from distbench.backends.base import Backend
from distbench.backends.framework import Framework
from distbench.backends.tensorflow.host import TensorFlowBackend

DEFAULT_BACKEND: Backend = TensorFlowBackend()
BACKENDS = (DEFAULT_BACKEND,)


def backend_of(stack_name: str) -> Backend:
    """The backend of a stack. Any other than the default is a part of the stack's name, as in `keras-3.16.0,jax`."""
    parts = {part.partition("-")[0] for part in stack_name.split(",")}
    return next((each for each in BACKENDS if each.name in parts), DEFAULT_BACKEND)


@functools.cache
def active_backend() -> Backend:
    """Inside a stack: the backend that the host has chosen for Keras. It stays the same for the life of the process."""
    return backend_of(os.environ.get("KERAS_BACKEND", ""))


@functools.cache
def active_framework() -> Framework:
    """Inside a stack: the framework of the active backend. The first call imports it, and Keras."""
    return active_backend().load()
