"""Everything that differs between Keras versions or is private to Keras, for all backends.

Differences are found by feature, never by version number. This module is used only inside a stack.
"""

import importlib
from collections import defaultdict
from typing import Any

import keras
import numpy as np

from distbench.core.schema import SPACING

PyDataset: Any = getattr(keras.utils, "PyDataset", None) or keras.utils.Sequence

# Keras 2's names for figures.
_RENAMED = {"lr": "learning_rate"}


def private_module(module: str) -> Any:
    return importlib.import_module(f"{keras.Model.__module__.partition('.')[0]}.src.{module}")


def variable_name(variable: Any) -> str:
    return str(getattr(variable, "path", variable.name)).removesuffix(":0")


def optimizers(model: Any) -> list[Any]:
    """The compiled optimizer, and any that a custom train_step keeps as attributes."""
    found = [item for item in vars(model).values() if isinstance(item, keras.optimizers.Optimizer)]
    compiled = getattr(model, "optimizer", None)
    return list({id(item): item for item in [compiled, *found] if hasattr(item, "apply_gradients")}.values())


def build_optimizer(optimizer: Any, variables: list[Any]) -> None:
    if hasattr(optimizer, "build") and not getattr(optimizer, "built", False):
        optimizer.build(variables)


def cap_loss_scale(optimizer: Any, cap: float) -> bool:
    """Whether a loss scale that has yet to be searched for started above `cap`."""
    if getattr(optimizer, "initial_scale", 0) <= cap or getattr(optimizer, "built", False):
        return False
    if not hasattr(optimizer, "get_scaled_loss"):
        optimizer.initial_scale = cap
    elif optimizer.dynamic:
        optimizer._loss_scale.current_loss_scale.assign(cap)
    return bool(getattr(optimizer, "dynamic", True))


def scale_loss(optimizer: Any, loss: Any) -> Any:
    scale = getattr(optimizer, "scale_loss", None) or getattr(optimizer, "get_scaled_loss", None)
    return scale(loss) if scale else loss


def gradients_to_apply(optimizer: Any, scaled: list[Any]) -> list[Any]:
    """Keras 3's optimizer takes the loss scale off by itself."""
    return list(getattr(optimizer, "get_unscaled_gradients", list)(scaled))


def unreduced_loss(identifier: Any) -> Any:
    """What compile() was given, as a loss with a value for each example."""
    loss = keras.losses.get(identifier)
    if not isinstance(loss, keras.losses.Loss):
        loss = private_module("losses").LossFunctionWrapper(loss, name="loss")
    clone = object.__new__(type(loss))  # copy.copy() would save and load it
    vars(clone).update(vars(loss), reduction="none")
    return clone


def loss_weights(model: Any) -> Any:
    return getattr(getattr(model, "_compile_loss", None) or model.compiled_loss, "_user_loss_weights", None)


def _number(value: Any) -> float:
    return float(value.numpy() if hasattr(value, "numpy") else value)


def learning_rate(model: Any) -> float | None:
    rates = [optimizer.learning_rate for optimizer in optimizers(model)]
    return _number(rates[0]) if rates and not callable(rates[0]) else None


def steps_per_execution(model: Any) -> int:
    return int(_number(model.steps_per_execution or 1))


def layers(model: Any) -> list[Any]:
    return list(model._flatten_layers())


def rounding(model: Any) -> float:
    """The spacing of numbers near 1 in the coarsest dtype that a layer computes in."""
    return max(SPACING.get(str(layer.compute_dtype), SPACING["float32"]) for layer in layers(model))


def name_counters() -> Any:
    """Keras's live counters for default names. A second model's AUC is "auc_1" unless they are put back."""
    backend = private_module("backend")
    if hasattr(backend, "get_default_graph_uid_map"):
        return backend.get_default_graph_uid_map()
    state = private_module("backend.common.global_state")
    return state.get_global_attribute("object_name_uids", default=defaultdict(int), set_to_default=True)


def is_compiled(model: Any) -> bool:
    return bool(getattr(model, "compiled", getattr(model, "_is_compiled", True)))


def figures(logs: Any) -> dict[str, float]:
    """Keras's logs as plain numbers. Some versions nest them, and a metric may have one value a class."""
    flat: dict[str, float] = {}
    for name, value in (logs or {}).items():
        if isinstance(value, dict):
            flat |= figures(value)
            continue
        values = np.asarray(value).ravel()
        if values.dtype.kind in "OSU":
            continue
        for index, number in enumerate(values[:32]):
            flat[f"{name}[{index}]" if len(values) > 1 else _RENAMED.get(name, name)] = float(number)
    return flat


def has_no_loss(model: Any) -> bool:
    """True of a model that computes its loss in train_step or a loop alone, which evaluate() cannot run."""
    own_loss = type(model).compute_loss is not keras.Model.compute_loss
    return not own_loss and not model.loss


def compute_in_float32(model: Any) -> None:
    """Takes mixed precision off a model that has not been traced yet."""
    policy = keras.mixed_precision.Policy("float32")
    for layer in layers(model):
        if layer.variable_dtype == "float32":
            if hasattr(layer, "_set_dtype_policy"):
                layer._set_dtype_policy(policy)
            else:
                layer.dtype_policy = policy
