"""Everything that differs between Keras versions or is private to Keras, found by feature."""

import functools
import importlib
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from distbench.train.arrays import digest, leaves, map_arrays
from distbench.train.protocol import SPACING

# Keras 2 reaches TensorFlow through tf.compat.v2, whose modules are other objects with the same functions.
TF_ROOTS = (tf, tf.compat.v2)

PyDataset: Any = getattr(keras.utils, "PyDataset", None) or keras.utils.Sequence

# Keras 2's names for figures.
_RENAMED = {"lr": "learning_rate"}

# For training, validation and evaluation. Larger arrays take longer to recognise than to trace for.
_DATASETS_KEPT = 3
_MOST_BYTES_KEPT = 32 * 2**20


def _private(module: str) -> Any:
    return importlib.import_module(f"{keras.Model.__module__.partition('.')[0]}.src.{module}")


def tf_variable(variable: Any) -> Any:
    """The tf.Variable inside a Keras variable, or inside Keras 2's wrapper that casts it."""
    return getattr(variable, "_variable", variable) if isinstance(variable, tf.Variable) else variable.value


def read(variable: Any) -> Any:
    """A copy of its value. For a plain variable, numpy() takes several times as long, which every step would pay."""
    if type(variable).__name__ == "ResourceVariable":
        variable = tf.raw_ops.ReadVariableOp(resource=variable.handle, dtype=variable.dtype)
    return np.asarray(variable.numpy())


def variable_name(variable: Any) -> str:
    return str(getattr(variable, "path", variable.name)).removesuffix(":0")


def optimizers(model: Any) -> list[Any]:
    """The compiled optimizer, and any that a custom train_step keeps as attributes."""
    found = [item for item in vars(model).values() if isinstance(item, keras.optimizers.Optimizer)]
    compiled = getattr(model, "optimizer", None)
    return list({id(item): item for item in [compiled, *found] if hasattr(item, "apply_gradients")}.values())


def optimizer_variables(optimizer: Any) -> list[Any]:
    """With the learning rate, which callbacks change and Keras 2 does not list."""
    variables = optimizer.variables() if callable(optimizer.variables) else optimizer.variables
    rate = getattr(getattr(optimizer, "inner_optimizer", optimizer), "_learning_rate", None)
    unlisted = isinstance(rate, tf.Variable) and all(each is not rate for each in variables)
    return [rate, *variables] if unlisted else list(variables)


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
        loss = _private("losses").LossFunctionWrapper(loss, name="loss")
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
    backend = _private("backend")
    if hasattr(backend, "get_default_graph_uid_map"):
        return backend.get_default_graph_uid_map()
    state = _private("backend.common.global_state")
    return state.get_global_attribute("object_name_uids", default=defaultdict(int), set_to_default=True)


def is_compiled(model: Any) -> bool:
    return bool(getattr(model, "compiled", getattr(model, "_is_compiled", True)))


def can_compile_all_reduce(strategy: Any) -> bool:
    """XLA cannot hold the pause in which replicas usually meet. Only NCCL's and a TPU's all-reduce need none."""
    if strategy.num_replicas_in_sync == 1 or isinstance(strategy, tf.distribute.TPUStrategy):
        return True
    on_gpus = all("GPU" in name for name in strategy.extended.worker_devices)
    return on_gpus and not isinstance(strategy, tf.distribute.experimental.CentralStorageStrategy)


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


def disable_autotuning() -> None:
    """Switch off tf.data's autotuner for every iterator, also those that a strategy makes for its devices.

    The autotuner's thread can miss the signal to stop (TensorFlow's Model::OptimizeLoop), and dropping an
    iterator then blocks for up to a minute. On few cores that happens often, and would pass for a hang.
    """
    finalise = getattr(tf.data.Dataset, "_apply_debug_options", None)
    if finalise is None:
        return

    def without_autotuning(dataset: Any) -> Any:
        options = tf.data.Options()
        options.autotune.enabled = False
        return finalise(dataset).with_options(options)

    tf.data.Dataset._apply_debug_options = without_autotuning


def keep_array_datasets() -> None:
    """Keras 3 traces a new dataset whenever it is given arrays. With this it does so once for the same arrays."""
    try:
        adapter = _private("trainers.data_adapters.array_data_adapter").ArrayDataAdapter
        make = adapter.get_tf_dataset
    except (ImportError, AttributeError):
        return
    kept: dict[str, Any] = {}

    def get_tf_dataset(self: Any) -> Any:
        inputs = getattr(self, "_inputs", None)
        arrays = leaves(inputs)
        plain = arrays and all(isinstance(each, np.ndarray) and each.dtype.kind in "fiub" for each in arrays)
        if not plain or getattr(self, "_shuffle", True) or sum(each.nbytes for each in arrays) > _MOST_BYTES_KEPT:
            return make(self)
        forms = map_arrays(lambda array: f"{array.dtype}{array.shape}", inputs)
        key = repr((forms, digest(inputs), getattr(self, "_batch_size", id(self))))
        kept[key] = kept.pop(key) if key in kept else make(self)
        if len(kept) > _DATASETS_KEPT:
            del kept[next(iter(kept))]
        return kept[key]

    adapter.get_tf_dataset = get_tf_dataset


def keep_generated_code_in(folder: Path) -> None:
    """AutoGraph writes a temporary file for each function, and removes them at an exit that a job never reaches."""
    loader: Any = sys.modules.get("tensorflow.python.autograph.pyct.loader")
    if hasattr(loader, "tempfile"):
        loader.tempfile = SimpleNamespace(NamedTemporaryFile=functools.partial(tempfile.NamedTemporaryFile, dir=folder))


def compute_in_float32(model: Any) -> None:
    """Takes mixed precision off a model that has not been traced yet."""
    policy = keras.mixed_precision.Policy("float32")
    for layer in layers(model):
        if layer.variable_dtype == "float32":
            if hasattr(layer, "_set_dtype_policy"):
                layer._set_dtype_policy(policy)
            else:
                layer.dtype_policy = policy
