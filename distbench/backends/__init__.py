"""Everything that knows a framework beneath Keras.

A backend has two halves. `base.Backend` is what the host needs to know, and imports no framework.
`framework.Framework` is what runs inside a stack. To add a backend, implement both and list it in `BACKENDS`.
"""

import functools
import os
from collections.abc import Iterable
from pathlib import Path

from distbench.backends.base import Backend
from distbench.backends.framework import Framework
from distbench.backends.jax.host import JaxBackend
from distbench.backends.tensorflow.host import TensorFlowBackend
from distbench.core.errors import WorkloadError
from distbench.project.backend_choice import BACKEND_VARIABLE, BackendChoice, Origin, chosen_backend
from distbench.system.paths import builtin_dir

DEFAULT_BACKEND: Backend = TensorFlowBackend()
BACKENDS = (DEFAULT_BACKEND, JaxBackend())


def backend_of(stack_name: str) -> Backend:
    """The backend of a stack. Any other than the default is a part of the stack's name, as in `keras-3.16.0,jax`."""
    parts = {part.partition("-")[0] for part in stack_name.split(",")}
    return next((each for each in BACKENDS if each.name in parts), DEFAULT_BACKEND)


def require_measured_backend(files: Iterable[Path]) -> None:
    """Raises WorkloadError if the user asks for a backend that distbench does not measure. It needs no stack."""
    for file in dict.fromkeys(None if each.is_relative_to(builtin_dir()) else each for each in files):
        if (choice := chosen_backend(file)) and choice.name not in (each.name for each in BACKENDS):
            raise backend_refusal(choice)


def backend_refusal(choice: BackendChoice) -> WorkloadError:
    """The error for a backend that is not measured, with the way to have TensorFlow measured instead."""
    setting = f"{BACKEND_VARIABLE}={DEFAULT_BACKEND.name}"
    remedies = {
        Origin.CONFIG_FILE: f"run with {setting}, which wins over that file",
        Origin.VARIABLE: f"run with {setting}",
        Origin.DEFAULT_IN_CODE: f"run with {setting}, which wins over that default",
        Origin.CODE: f"run with {setting}, and have the code keep a value that is set, as os.environ.setdefault does",
    }
    return WorkloadError(
        f"the Keras backend is set to {choice.name!r} in {choice.place}, but distbench measures only the TensorFlow "
        f"backend, whose results say nothing about another. To measure TensorFlow anyway, {remedies[choice.origin]}"
    )


@functools.cache
def active_backend() -> Backend:
    """Inside a stack: the backend that the host has chosen for Keras. It stays the same for the life of the process."""
    return backend_of(os.environ.get(BACKEND_VARIABLE, ""))


@functools.cache
def active_framework() -> Framework:
    """Inside a stack: the framework of the active backend. The first call imports it, and Keras."""
    return active_backend().load()
