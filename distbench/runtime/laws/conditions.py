"""Conditions that several laws need of a workload. Each raises Skip, with the reason, unless it holds."""

import math
from typing import TYPE_CHECKING, Any

import keras

from distbench.backends import active_framework, keras_compat
from distbench.backends.arrays import map_arrays
from distbench.core.errors import Skip
from distbench.core.schema import AGREEMENT
from distbench.runtime.training.observing import LossCall, is_own, loss_calls, own_metrics

if TYPE_CHECKING:
    from distbench.runtime.training.trainer import Trainer

_BATCH_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")


def own_callbacks(trainer: "Trainer") -> list[Any]:
    """Those of the workload's callbacks that run the user's own code."""
    callbacks = trainer.workload.callbacks() or []
    return [each for each in callbacks if is_own(type(each)) or isinstance(each, keras.callbacks.LambdaCallback)]


def require_no_own_batch_hooks(trainer: "Trainer") -> None:
    for callback in own_callbacks(trainer):
        if any(is_own(getattr(callback, hook)) for hook in _BATCH_HOOKS):
            raise Skip(f"the callback `{type(callback).__name__}` acts on each batch, and would see other batches")


def require_single_steps(model: Any) -> None:
    if keras_compat.steps_per_execution(model) > 1:
        raise Skip("the workload sets `steps_per_execution` itself")


def require_keras_steps(model: Any) -> None:
    for name in ("fit", "train_step", "test_step", "make_train_function"):
        if is_own(getattr(type(model), name)):
            raise Skip(f"the model has its own `{name}`, which need not keep to this law")


def require_mean_over_examples(trainer: "Trainer", model: Any) -> None:
    """The loss and the metrics of a batch must be those of its parts, averaged. The first batch is tried."""
    require_keras_steps(model)
    batch = trainer.first_batch()
    with trainer.neutralised():
        calls = loss_calls(model, batch)
        if metrics := own_metrics(model):
            raise Skip(f"the workload's own metric `{metrics[0]}` may depend on how examples are batched")
        if any(map(_is_normalised_by_batch, calls)):
            raise Skip("a mask or the weights set the loss's divisor, which differs from batch to batch by design")
        size = len(active_framework().inputs.flatten(batch)[0])
        middle = size // 2
        if not middle:
            raise Skip("a batch has only one example")
        whole, first, second = (_loss(model, batch, *ends) for ends in ((0, size), (0, middle), (middle, size)))
    mean = (middle * first + (size - middle) * second) / size
    if not math.isclose(whole, mean, rel_tol=max(AGREEMENT / 10, trainer.rounding)):
        raise Skip(f"the loss is no mean over examples: a batch gives {whole:.6g}, and its two halves {mean:.6g}")


def _is_normalised_by_batch(call: LossCall) -> bool:
    return bool(call.has_mask or call.ignores_a_class or call.loss.reduction == "mean_with_sample_weight")


def _loss(model: Any, batch: Any, start: int, stop: int) -> float:
    x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(map_arrays(lambda array: array[start:stop], batch))
    weights = model.get_weights()
    loss = float(model.compute_loss(x, y, model(x, training=True), sample_weight))
    model.set_weights(weights)  # a layer may update itself in each call
    return loss
