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
from distbench.project.backend_choice import BACKEND_VARIABLE, BackendChoice, Origin, users_backend

DEFAULT_BACKEND: Backend = TensorFlowBackend()
BACKENDS = (DEFAULT_BACKEND, JaxBackend())


def backend_of(stack_name: str) -> Backend:
    """The backend of a stack. Any other than the default is a part of the stack's name, as in `keras-3.16.0,jax`."""
    parts = {part.partition("-")[0] for part in stack_name.split(",")}
    return next((each for each in BACKENDS if each.name in parts), DEFAULT_BACKEND)


def require_measured(choice: BackendChoice | None) -> None:
    """Raises WorkloadError if the user asks for a backend that distbench does not measure."""
    if choice and not _is_measured(choice.name):
        raise backend_refusal(choice, DEFAULT_BACKEND)


def require_backend(files: Iterable[Path], backend: Backend) -> None:
    """Raises WorkloadError if the code of a workload insists on another backend. Any other setting gives way."""
    if (choice := users_backend(files)) and choice.origin is Origin.CODE and choice.name != backend.name:
        raise backend_refusal(choice, backend)


def _is_measured(name: str) -> bool:
    return any(each.name == name for each in BACKENDS)


def backend_refusal(choice: BackendChoice, backend: Backend) -> WorkloadError:
    """The error for a choice that cannot be followed, with the way to have `backend` measured instead."""
    setting = f"{BACKEND_VARIABLE}={backend.name}"
    remedies = {
        Origin.CONFIG_FILE: f"run with {setting}, which wins over that file",
        Origin.VARIABLE: f"run with {setting}",
        Origin.DEFAULT_IN_CODE: f"run with {setting}, which wins over that default",
        Origin.CODE: f"run with {setting}, and have the code keep a value that is set, as os.environ.setdefault does",
    }
    if _is_measured(choice.name):
        obstacle = (
            f"this stack runs Keras on {backend.title}. To measure {backend_of(choice.name).title}, add "
            f"',{choice.name}' to the stack's name"
        )
    else:
        measured = " and ".join(each.title for each in BACKENDS)
        obstacle = f"distbench measures only the {measured} backends, whose results say nothing about another"
    return WorkloadError(f"{choice}, but {obstacle}. To measure {backend.title} anyway, {remedies[choice.origin]}")


@functools.cache
def active_backend() -> Backend:
    """Inside a stack: the backend that the host has chosen for Keras. It stays the same for the life of the process."""
    return backend_of(os.environ.get(BACKEND_VARIABLE, ""))


@functools.cache
def active_framework() -> Framework:
    """Inside a stack: the framework of the active backend. The first call imports it, and Keras."""
    return active_backend().load()
