"""Everything that differs between Keras versions or is private to Keras, found by feature."""

from collections import defaultdict
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.src.backend.common import global_state

_SPACING = {"bfloat16": 2.0**-7, "float16": 2.0**-10}


def tf_variable(variable: Any) -> Any:
    """The tf.Variable inside a Keras variable."""
    return variable if isinstance(variable, tf.Variable) else variable.value


def variable_name(variable: Any) -> str:
    return str(getattr(variable, "path", variable.name))


def optimizers(model: Any) -> list[Any]:
    """The compiled optimizer, and any that a custom train_step keeps as attributes."""
    found = [getattr(model, "optimizer", None), *vars(model).values()]
    return list({id(item): item for item in found if isinstance(item, keras.optimizers.Optimizer)}.values())


def learning_rate(model: Any) -> float | None:
    rates = [float(np.asarray(optimizer.learning_rate)) for optimizer in optimizers(model)]
    return rates[0] if rates else None


def rounding(model: Any) -> float:
    """The spacing of numbers near 1 in the coarsest dtype that a layer computes in."""
    float32 = float(np.finfo("float32").eps)
    return max(_SPACING.get(str(layer.compute_dtype), float32) for layer in model._flatten_layers())


def name_counters() -> Any:
    """Keras's live counters for default names. A second model's AUC is "auc_1" unless they are put back."""
    return global_state.get_global_attribute("object_name_uids", default=defaultdict(int), set_to_default=True)


def is_compiled(model: Any) -> bool:
    return bool(getattr(model, "compiled", True))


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
            flat[f"{name}[{index}]" if len(values) > 1 else name] = float(number)
    return flat


def has_no_loss(model: Any) -> bool:
    """True of a model that computes its loss in train_step alone, which evaluate() cannot run."""
    own_loss = type(model).compute_loss is not keras.Model.compute_loss
    own_step = type(model).train_step is not keras.Model.train_step
    return own_step and not own_loss and model.loss is None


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
