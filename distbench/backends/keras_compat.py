"""Everything that differs between Keras versions or is private to Keras, for all backends.

Differences are found by feature, never by version number. This module is used only inside a stack.
"""

import importlib
import os
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from unittest import mock

import keras
import numpy as np

from distbench.core.schema import SPACING

PyDataset: Any = getattr(keras.utils, "PyDataset", None) or keras.utils.Sequence

# Log entries that Keras 2 names differently, each with its name in Keras 3.
_KERAS_3_LOG_NAMES = {"lr": "learning_rate"}


def private_module(module: str) -> Any:
    """Imports a module from the private `src` package of the Keras in use, which Keras 2.12 does not have yet."""
    package, inner, *_ = keras.Model.__module__.split(".")
    return importlib.import_module(f"{package}.src.{module}" if inner == "src" else f"{package}.{module}")


def variable_name(variable: Any) -> str:
    return str(getattr(variable, "path", variable.name)).removesuffix(":0")


def optimizers(model: Any) -> list[Any]:
    """The model's optimizers: the one from compile(), and any that a custom train_step keeps as attributes."""
    found = [item for item in vars(model).values() if isinstance(item, keras.optimizers.Optimizer)]
    compiled = getattr(model, "optimizer", None)
    return list({id(item): item for item in [compiled, *found] if hasattr(item, "apply_gradients")}.values())


def build_optimizer(optimizer: Any, variables: list[Any]) -> None:
    """Creates the optimizer's own variables, unless it has them already."""
    if hasattr(optimizer, "build") and not getattr(optimizer, "built", False):
        optimizer.build(variables)


def has_schedule(optimizer: Any) -> bool:
    return callable(getattr(optimizer, "_learning_rate", None))


def without_accumulators(optimizer: Any, variables: list[Any]) -> tuple[Any, list[Any]]:
    """An optimizer's counter of all the gradients that it was given, and its variables but for the gradients' sums."""
    sums = {id(each) for each in getattr(optimizer, "_accumulated_gradients", ())}
    counter = optimizer._iterations if hasattr(optimizer, "_iterations") else optimizer.iterations
    return counter, [each for each in variables if id(each) not in sums]


def transform_gradients(optimizer: Any, function: Callable[[Any], Any]) -> None:
    """Makes the optimizer pass each gradient through the function before it does anything else with it."""
    if hasattr(optimizer, "apply"):
        apply = optimizer.apply
        vars(optimizer)["apply"] = lambda grads, *args, **kwargs: apply(list(map(function, grads)), *args, **kwargs)
    else:
        apply_gradients = optimizer.apply_gradients
        vars(optimizer)["apply_gradients"] = lambda pairs, *args, **kwargs: apply_gradients(
            [(function(gradient), variable) for gradient, variable in pairs], *args, **kwargs
        )


def cap_loss_scale(optimizer: Any, cap: float) -> bool:
    """Lowers the starting value of a dynamic loss scale to `cap`, and returns whether it did.

    A fixed scale, one that starts low enough, and that of an optimizer which is already built stay as they are.
    """
    if getattr(optimizer, "initial_scale", 0) <= cap or getattr(optimizer, "built", False):
        return False
    if not hasattr(optimizer, "get_scaled_loss"):
        optimizer.initial_scale = cap
    elif optimizer.dynamic:
        optimizer._loss_scale.current_loss_scale.assign(cap)
    return bool(getattr(optimizer, "dynamic", True))


def scale_loss(optimizer: Any, loss: Any) -> Any:
    """Multiplies the loss by the optimizer's loss scale, if it has one."""
    scale = getattr(optimizer, "scale_loss", None) or getattr(optimizer, "get_scaled_loss", None)
    return scale(loss) if scale else loss


def gradients_to_apply(optimizer: Any, scaled: list[Any]) -> list[Any]:
    """Removes the loss scale from gradients for a Keras 2 optimizer. A Keras 3 optimizer does that itself."""
    return list(getattr(optimizer, "get_unscaled_gradients", list)(scaled))


def unreduced_loss(identifier: Any) -> Any:
    """Turns a loss as compile() accepts it into a loss object that returns one value for each example."""
    loss = keras.losses.get(identifier)
    if not isinstance(loss, keras.losses.Loss):
        loss = private_module("losses").LossFunctionWrapper(loss, name="loss")
    clone = object.__new__(type(loss))  # copy.copy() would serialise and deserialise the loss
    vars(clone).update(vars(loss), reduction="none")
    return clone


def loss_weights(model: Any) -> Any:
    """The `loss_weights` that were passed to compile()."""
    return getattr(getattr(model, "_compile_loss", None) or model.compiled_loss, "_user_loss_weights", None)


def _as_float(value: Any) -> float:
    return float(value.numpy() if hasattr(value, "numpy") else value)


def learning_rate(model: Any) -> float | None:
    """The current learning rate of the first optimizer, or None if it has none or the rate is a callable."""
    rate = getattr(next(iter(optimizers(model)), None), "learning_rate", None)
    return None if rate is None or callable(rate) else _as_float(rate)


def steps_per_execution(model: Any) -> int:
    steps = getattr(model, "steps_per_execution", None) or getattr(model, "_steps_per_execution", None)
    return int(_as_float(steps or 1))


def layers(model: Any) -> list[Any]:
    """The model itself and all of its layers, including nested ones."""
    return list(model._flatten_layers())


def seed_states(model: Any) -> list[Any]:
    """The variables of the seed generators of a Keras 3 model's random layers."""
    return [generator.state for layer in layers(model) for generator in layer._seed_generators]


def uses_own_batch_statistics(layer: Any, training: Any) -> bool:
    """Whether this call of a BatchNormalization layer normalises by the batch that one replica sees."""
    return bool(training and layer.trainable and not layer.synchronized)


def wraps_a_function(layer: Any) -> bool:
    """Whether one of Keras's layers only calls a function that the user chose."""
    return type(layer).__name__ in ("Lambda", "TFOpLambda")


def bare_operations(layer: Any) -> list[Any]:
    """The operations that a functional model of Keras 3 applies between its layers, such as `keras.ops.mean`."""
    return [each for each in getattr(layer, "operations", ()) if not isinstance(each, keras.layers.Layer)]


def computes_mask(operation: Any) -> bool:
    """Whether it is the comparison with which an Embedding makes its mask, which some releases list as an operation."""
    return type(operation).__name__ == "NotEqual"


def metrics(model: Any) -> list[Any]:
    """The model's metrics, including those that Keras 3 keeps inside one for all that compile() was given."""
    return [inner for each in model.metrics for inner in getattr(each, "metrics", None) or [each]]


def freeze(model: Any, layer: Any) -> None:
    """Stops training a layer of a compiled model. Keras 2 would otherwise go by what was trainable in compile()."""
    layer.trainable = False
    if hasattr(model, "_get_trainable_state"):
        model._compiled_trainable_state = model._get_trainable_state()


def rounding(model: Any) -> float:
    """The spacing of numbers near 1 in the coarsest dtype that a layer computes in."""
    return max(SPACING.get(str(layer.compute_dtype), SPACING["float32"]) for layer in layers(model))


def name_counters() -> Any:
    """The mutable counters from which Keras makes default names.

    Unless they are restored before a second model is built, that model's AUC metric is named "auc_1".
    """
    backend = private_module("backend")
    if hasattr(backend, "get_default_graph_uid_map"):
        return backend.get_default_graph_uid_map()
    state = private_module("backend.common.global_state")
    return state.get_global_attribute("object_name_uids", default=defaultdict(int), set_to_default=True)


def is_compiled(model: Any) -> bool:
    return bool(getattr(model, "compiled", getattr(model, "_is_compiled", True)))


def is_built(model: Any) -> bool:
    """Whether there is nothing for `build_model` to do.

    A model with a train_step but no call() is left alone. Calling it would mark it as built, and so hide that Keras
    cannot build it.
    """
    return type(model).call is keras.Model.call or all(layer.built for layer in [model, *model.layers])


def build_model(model: Any, first_input: Callable[[], Any]) -> None:
    """Creates the weights of a model that would create them in its first step."""
    if not is_built(model):
        model(first_input())


def callback_list(callbacks: Any) -> list[Any]:
    """The callbacks in what fit() accepts for them: nothing, one, a nest of them or a CallbackList."""
    if isinstance(callbacks, list | tuple):
        return [each for item in callbacks for each in callback_list(item)]
    if isinstance(callbacks, keras.callbacks.CallbackList):
        return list(callbacks.callbacks)
    return [] if callbacks is None else [callbacks]


def load_safely(path: str, custom_objects: dict[str, Any]) -> Any:
    return keras.models.load_model(path, custom_objects=custom_objects, safe_mode=True)


def is_model_of_other_keras(value: object) -> bool:
    """Whether it is a model of tf-keras, on a stack that trains with Keras 3."""
    return not isinstance(value, keras.Model) and any(
        each.__module__.startswith("tf_keras.") for each in type(value).__mro__
    )


def asks_for_other_keras() -> bool:
    """Whether code has switched `tf.keras` to tf-keras, on a stack that trains with Keras 3."""
    return hasattr(keras, "ops") and os.environ.get("TF_USE_LEGACY_KERAS", "").lower() in ("1", "true")


def stand_ins() -> list[tuple[Any, Callable[..., Any]]]:
    """What a script calls in place of Keras's functions that would undo or replace the case's set-up."""
    found: list[tuple[Any, Callable[..., Any]]] = [
        (keras.backend.clear_session, lambda *_, **__: name_counters().clear())
    ]
    if distribution := getattr(keras, "distribution", None):
        for name in ("DataParallel", "ModelParallel", "DeviceMesh", "LayoutMap", "TensorLayout"):
            found.append((getattr(distribution, name), lambda *_, **__: mock.MagicMock()))
        found += [(each, lambda *_, **__: None) for each in (distribution.set_distribution, distribution.initialize)]
        found.append((distribution.list_devices, lambda *_, **__: ["cpu:0"]))
    return found


def figures(logs: Any) -> dict[str, float]:
    """Converts Keras's logs to a flat dict of floats, without any text values.

    Some versions nest the logs. A metric with a value for each class gives `name[0]`, `name[1]` and so on, for its
    first 32 values.
    """
    flat: dict[str, float] = {}
    for name, value in (logs or {}).items():
        if isinstance(value, dict):
            flat |= figures(value)
            continue
        values = np.asarray(value).ravel()
        if values.dtype.kind in "OSU":
            continue
        for index, number in enumerate(values[:32]):
            flat[f"{name}[{index}]" if len(values) > 1 else _KERAS_3_LOG_NAMES.get(name, name)] = float(number)
    return flat


def has_no_loss(model: Any) -> bool:
    """Whether the model has neither a compiled loss nor its own compute_loss().

    Such a model computes its loss only in train_step or a custom loop, so Keras's own test step cannot run it.
    """
    own_loss = type(model).compute_loss is not keras.Model.compute_loss
    return not own_loss and not model.loss


def compute_in_float32(model: Any) -> None:
    """Switches mixed precision off in a model that has not been traced yet."""
    policy = keras.mixed_precision.Policy("float32")
    for layer in layers(model):
        if layer.variable_dtype == "float32":
            if hasattr(layer, "_set_dtype_policy"):
                layer._set_dtype_policy(policy)
            else:
                layer.dtype_policy = policy
