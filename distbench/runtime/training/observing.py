"""Looks at what a model does with one batch: which losses it calls, and which layers keep the shape of their input."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any
from unittest import mock

import keras

from distbench.backends import keras_compat
from distbench.runtime.process.callers import FRAMEWORK_PACKAGES


def is_own(code: Any) -> bool:
    """Whether a class or a function comes from elsewhere than Keras and its framework."""
    return str(getattr(code, "__module__", "")).partition(".")[0] not in FRAMEWORK_PACKAGES


def own_metrics(model: Any) -> list[str]:
    """The names of the user's own metrics, among those that the model has built."""
    return [each.name for each in keras_compat.metrics(model) if is_own(getattr(each, "_fn", type(each)))]


@dataclass(frozen=True)
class LossCall:
    """One call of a Keras loss object."""

    loss: Any
    arguments: tuple[Any, Any, Any]
    """The targets, the predictions and the sample weights."""

    @property
    def code(self) -> Any:
        """The function that the loss wraps, or else its class."""
        return type(self.loss) if is_own(type(self.loss)) else getattr(self.loss, "fn", type(self.loss))

    @property
    def name(self) -> str:
        return str(getattr(self.code, "__name__", self.loss.name))

    @property
    def is_own(self) -> bool:
        return is_own(self.code)

    @property
    def has_mask(self) -> bool:
        return getattr(self.arguments[1], "_keras_mask", None) is not None

    @property
    def ignores_a_class(self) -> bool:
        return getattr(self.loss, "_fn_kwargs", {}).get("ignore_class") is not None


def loss_calls(model: Any, batch: Any) -> list[LossCall]:
    """Computes the loss and the metrics of a batch as Keras's own step does, and returns the calls of losses."""
    calls, original = [], keras.losses.Loss.__call__

    def recorded(loss: Any, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        calls.append(LossCall(loss, (y_true, y_pred, sample_weight)))
        return original(loss, y_true, y_pred, sample_weight)

    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(batch)
    predictions = model(x, training=True)
    with mock.patch.object(keras.losses.Loss, "__call__", recorded):
        model.compute_loss(x, y, predictions, sample_weight)
    model.compute_metrics(x, y, predictions, sample_weight)
    return calls


def shape_keeping_kinds(model: Any, x: Any) -> set[str]:
    """The classes of those layers that all return a tensor of the shape and dtype that they were given."""
    keeps: dict[str, bool] = {}

    def observed(kind: str, call: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        outputs = call(inputs, *args, **kwargs)
        keeps[kind] = keeps.get(kind, True) and all(
            hasattr(inputs, name) and getattr(inputs, name) == getattr(outputs, name, None)
            for name in ("shape", "dtype")
        )
        return outputs

    with contextlib.ExitStack() as patches:
        for layer in keras_compat.layers(model)[1:]:
            replacement = functools.partial(observed, type(layer).__name__, layer.call)
            patches.enter_context(mock.patch.dict(vars(layer), call=replacement))
        model(x, training=True)
    return {kind for kind, does in keeps.items() if does}
