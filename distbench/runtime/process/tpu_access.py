"""Keeps this machine's TPU free for the one process that trains on it.

TensorFlow's TPU build opens libtpu while it is imported, and locks the TPU until its process ends. A process that does
not get the lock carries on without the TPU, and never tries again. So a server imports with libtpu switched off, and a
worker that needs the TPU cannot be a fork of it.
"""

import multiprocessing
import os
from typing import Any

from distbench.core.strategies import TPU, TPU_LOAD_VARIABLE, TPU_VARIABLE, Strategy
from distbench.runtime.process import children

_USERS_VALUE = os.environ.get(TPU_LOAD_VARIABLE)


def leave_tpu_free() -> None:
    """Keeps this process and its forks off the TPU. Call it before the framework is imported."""
    os.environ[TPU_LOAD_VARIABLE] = "0"


def prepare_to_start(strategy: Strategy) -> Any:
    """Prepares a watchdog's environment for the strategy's workers, and returns the context to start them with."""
    if strategy.kind != TPU or os.environ.get(TPU_VARIABLE) != "local":
        return children.CONTEXT
    os.environ.pop(TPU_LOAD_VARIABLE, None)
    if _USERS_VALUE is not None:
        os.environ[TPU_LOAD_VARIABLE] = _USERS_VALUE
    return multiprocessing.get_context("spawn")
