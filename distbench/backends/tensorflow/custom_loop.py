"""The step of a custom training loop under a TensorFlow strategy."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from distbench.backends import keras_compat
from distbench.backends.arrays import leaves
from distbench.backends.framework import StepFunction
from distbench.backends.tensorflow.variables import tf_variable
from distbench.core.errors import Skip


def distributed(strategy: Any, step: StepFunction, *, compiled: bool) -> StepFunction:
    on_replica = tf.function(step, jit_compile=True) if compiled else step

    def everywhere(batch: Any) -> dict[str, Any]:
        figures = strategy.run(on_replica, args=(batch,))
        return {name: strategy.reduce("SUM", value, axis=None) for name, value in (figures or {}).items()}

    traced: StepFunction = tf.function(everywhere)
    return traced


def _summed(value: Any) -> Any:
    return tf.distribute.get_replica_context().all_reduce("SUM", value)


def _size(batch: Any) -> Any:
    return tf.cast(tf.shape(leaves(batch)[0])[0], "float32")


class StandardStep:
    """The step of TensorFlow's guide to custom loops, with the compiled losses and the gradient's norm.

    It reduces the losses itself, as such loops do, so it does not rest on how a Keras release scales them.
    """

    def __init__(self, model: Any, *, compile_gradients: bool) -> None:
        own_step = type(model).train_step is not keras.Model.train_step
        if own_step or type(model).compute_loss is not keras.Model.compute_loss:
            raise Skip("the standard loop would bypass the model's own train_step or compute_loss; define loop_step()")
        self._model = model
        self._variables = [tf_variable(each) for each in model.trainable_weights]
        self._gradients = tf.function(self._passes, jit_compile=True) if compile_gradients else self._passes
        keras_compat.build_optimizer(model.optimizer, model.trainable_weights)

    def __call__(self, batch: Any) -> dict[str, Any]:
        return self.in_parts([batch])

    def in_parts(self, parts: Sequence[Any]) -> dict[str, Any]:
        total = _summed(tf.add_n([_size(part) for part in parts]))
        losses, gradients = zip(*(self._gradients(part, _size(part) / total) for part in parts), strict=True)
        optimizer = self._model.optimizer
        pairs = [
            (alike[0] if len(parts) == 1 else tf.add_n(list(alike)), weight)
            for alike, weight in zip(zip(*gradients, strict=True), self._model.trainable_weights, strict=True)
            if alike[0] is not None
        ]
        scaled, weights = map(list, zip(*pairs, strict=True))
        norm = tf.linalg.global_norm(_summed([tf.convert_to_tensor(each) for each in scaled]))
        norm /= keras_compat.scale_loss(optimizer, tf.constant(1.0))
        optimizer.apply_gradients(zip(keras_compat.gradients_to_apply(optimizer, scaled), weights, strict=True))
        replicas = tf.distribute.get_replica_context().num_replicas_in_sync
        # A step whose scaled gradient overflows is skipped by design, and has no norm to report.
        skips = hasattr(optimizer, "inner_optimizer")
        norm = tf.where(tf.math.is_finite(norm), norm, 0.0) if skips else norm
        return {"loss": tf.add_n(list(losses)), "grad_norm": norm / replicas}

    def _passes(self, batch: Any, share: Any) -> tuple[Any, list[Any]]:
        """Forward and backward, for a part that is `share` of the global batch."""
        model = self._model
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(batch)
        with tf.GradientTape() as tape:
            outputs = model(x, training=True)
            each = functools.partial(_for_each_output, model, outputs)
            terms = [tf.reduce_sum(tf.cast(penalty, "float32")) for penalty in model.losses]
            given = (
                each(model.loss),
                each(keras_compat.loss_weights(model)),
                each(y),
                each(outputs),
                each(sample_weight),
            )
            for identifier, factor, truth, output, weight in zip(*given, strict=True):
                if identifier is not None:
                    values = tf.cast(keras_compat.unreduced_loss(identifier)(truth, output, weight), "float32")
                    mean = tf.math.divide_no_nan(tf.reduce_sum(values), tf.cast(tf.size(values), "float32"))
                    terms.append(mean * (1.0 if factor is None else factor))
            loss = tf.add_n(terms) * share
            scaled = keras_compat.scale_loss(model.optimizer, loss)
        return loss, tape.gradient(scaled, self._variables)


def _for_each_output(model: Any, outputs: Any, value: Any) -> list[Any]:
    """Losses, weights and targets may be given once for all outputs, in a list, or by name."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return [value.get(name) for name in (sorted(outputs) if isinstance(outputs, dict) else model.output_names)]
    return [value] * len(tf.nest.flatten(outputs))
