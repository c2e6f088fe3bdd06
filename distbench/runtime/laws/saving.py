"""Loads a saved model that may hold the user's own code, and compares its settings with the original's."""

import contextlib
import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import keras

from distbench.backends import keras_compat
from distbench.core.errors import Skip
from distbench.core.failures import describe_exception
from distbench.core.schema import Equality
from distbench.runtime.fidelity.equalities import compare
from distbench.runtime.training.observing import is_own


def own_objects(model: Any) -> dict[str, Any]:
    """The user's classes and functions that the model holds, by name, as `custom_objects` takes them."""
    found: dict[str, Any] = {}
    seen, waiting = set(), [model]
    for item in waiting:
        if id(item) in seen:
            continue
        seen.add(id(item))
        if inspect.isfunction(item):
            found[item.__name__] = item
        elif isinstance(item, Mapping):
            waiting += item.values()
        elif isinstance(item, list | tuple):
            waiting += item
        elif not inspect.isclass(item) and any(hasattr(type(item), each) for each in ("get_config", "serialize")):
            found[type(item).__name__] = type(item)
            waiting += getattr(item, "__dict__", {}).values()
    return {name: each for name, each in found.items() if is_own(each) and not _is_distbenchs(each)}


def _is_distbenchs(code: Any) -> bool:
    return str(code.__module__).startswith(("distbench.runtime.", "distbench.backends."))


@contextlib.contextmanager
def skipping_for_own_code(model: Any) -> Iterator[None]:
    """Turns an error about the user's own code into a skip, since Keras does not promise to save all code."""
    try:
        yield
    except Exception as error:
        root: BaseException = error
        while root.__context__:
            root = root.__context__
        names = [name for name in own_objects(model) if name.strip("<>") in str(root) or name == type(model).__name__]
        if not names:
            raise
        reason = describe_exception(root, for_reading=True)
        raise Skip(f"Keras cannot save and load the workload's own `{names[0]}`: {reason}") from None


def load_model(path: Path, like: Any) -> Any:
    """Loads a model in Keras's safe mode. `like` is a new model of the same workload."""
    with skipping_for_own_code(like):
        loaded = keras.models.load_model(str(path), custom_objects=own_objects(like))
    if is_own(type(like).compile) or (is_own(type(like)) and not keras_compat.is_compiled(loaded)):
        raise Skip(f"Keras does not restore what the workload's own `{type(like).__name__}.compile` sets up")
    return loaded


def compare_settings(loaded: Any, original: Any) -> Iterator[Equality]:
    """Compares the layers' numeric arguments. Training would not show those that are switched off, such as a rate."""
    for layer, expected in zip(keras_compat.layers(loaded), keras_compat.layers(original), strict=False):
        if type(layer) is type(expected) and layer.name == expected.name:
            for name in inspect.signature(type(expected).__init__).parameters:
                got, value = vars(layer).get(name), vars(expected).get(name)
                if isinstance(got, int | float) and isinstance(value, int | float):
                    yield compare(f"{type(layer).__name__}({name}) of {layer.name}", got, value, exactly=True)
