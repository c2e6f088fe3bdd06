"""Lists the members of the sweep of Keras's API as plain data, from which the host can write workloads."""

import contextlib
import inspect
from pathlib import Path
from typing import Any

import keras

from distbench.runtime.loading import import_file
from distbench.runtime.tasks import ApiMember


def list_members(file: Path) -> tuple[ApiMember, ...]:
    module = import_file(file)
    # Only shapes are needed, and JAX would compile an initializer for each of them.
    scope = getattr(keras, "StatelessScope", None)
    can_defer = scope and "initialize_variables" in inspect.signature(scope).parameters
    with scope(initialize_variables=False) if scope and can_defer else contextlib.nullcontext():
        return tuple(
            ApiMember(family, each.name, each.source, each.takes, each.is_random, *_applied(each))
            for family in module.TABLES
            for each in module.members(family)
        )


def _applied(member: Any) -> tuple[()] | tuple[str, tuple[int, ...]]:
    """The source that applies a layer and the shape that it gives, or nothing if it cannot take a batch of any size."""
    if isinstance(member.takes, str):
        return ()
    x = keras.Input(member.takes, dtype="int32" if len(member.takes) == 1 else "float32")
    try:
        outputs = eval(f"layer({member.call})", {"layer": member.build(), "x": x, "other": x})
    except Exception:  # as a stateful layer does
        return ()
    if isinstance(outputs, list | tuple):
        return f"({member.call})[0]", tuple(outputs[0].shape[1:])
    return f"({member.call})", tuple(outputs.shape[1:])
