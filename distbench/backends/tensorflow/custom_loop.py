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
    """Wraps one replica's step so that it runs on all replicas and sums their figures. `compiled` turns on XLA."""
    on_replica = tf.function(step, jit_compile=True) if compiled else step

    def on_all_replicas(batch: Any) -> dict[str, Any]:
        figures = strategy.run(on_replica, args=(batch,))
        return {name: strategy.reduce("SUM", value, axis=None) for name, value in (figures or {}).items()}

    traced: StepFunction = tf.function(on_all_replicas)
    return traced


def _sum_over_replicas(value: Any) -> Any:
    return tf.distribute.get_replica_context().all_reduce("SUM", value)


def _batch_size(batch: Any) -> Any:
    return tf.cast(tf.shape(leaves(batch)[0])[0], "float32")


class StandardStep:
    """The training step from TensorFlow's guide to custom loops. It reports the loss and the gradient's norm.

    It uses the losses given to compile(), but reduces them itself, as such loops do. So it does not depend on how a
    Keras release scales them.
    """

    def __init__(self, model: Any, *, compile_gradients: bool) -> None:
        own_step = type(model).train_step is not keras.Model.train_step
        if own_step or type(model).compute_loss is not keras.Model.compute_loss:
            raise Skip("the standard loop would bypass the model's own train_step or compute_loss; define loop_step()")
        self._model = model
        self._variables = [tf_variable(each) for each in model.trainable_weights]
        self._gradients = (
            tf.function(self._loss_and_gradients, jit_compile=True) if compile_gradients else self._loss_and_gradients
        )
        keras_compat.build_optimizer(model.optimizer, model.trainable_weights)

    def __call__(self, batch: Any) -> dict[str, Any]:
        return self.in_parts([batch])

    def in_parts(self, parts: Sequence[Any]) -> dict[str, Any]:
        """Takes one step on a batch that is given in parts, whose gradients are added up before they are applied."""
        total = _sum_over_replicas(tf.add_n([_batch_size(part) for part in parts]))
        losses, gradients = zip(*(self._gradients(part, _batch_size(part) / total) for part in parts), strict=True)
        optimizer = self._model.optimizer
        pairs = [
            (of_parts[0] if len(parts) == 1 else tf.add_n(list(of_parts)), weight)
            for of_parts, weight in zip(zip(*gradients, strict=True), self._model.trainable_weights, strict=True)
            if of_parts[0] is not None
        ]
        scaled, weights = map(list, zip(*pairs, strict=True))
        norm = tf.linalg.global_norm(_sum_over_replicas([tf.convert_to_tensor(each) for each in scaled]))
        norm /= keras_compat.scale_loss(optimizer, tf.constant(1.0))
        optimizer.apply_gradients(zip(keras_compat.gradients_to_apply(optimizer, scaled), weights, strict=True))
        replicas = tf.distribute.get_replica_context().num_replicas_in_sync
        # A step whose scaled gradient overflows is skipped by design, and has no norm to report.
        has_loss_scale = hasattr(optimizer, "inner_optimizer")
        norm = tf.where(tf.math.is_finite(norm), norm, 0.0) if has_loss_scale else norm
        return {"loss": tf.add_n(list(losses)), "grad_norm": norm / replicas}

    def _loss_and_gradients(self, batch: Any, share: Any) -> tuple[Any, list[Any]]:
        """Runs the forward and backward pass on a part that makes up `share` of the global batch."""
        model = self._model
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(batch)
        with tf.GradientTape() as tape:
            outputs = model(x, training=True)
            per_output = functools.partial(_for_each_output, model, outputs)
            terms = [tf.reduce_sum(tf.cast(penalty, "float32")) for penalty in model.losses]
            columns = (
                per_output(model.loss),
                per_output(keras_compat.loss_weights(model)),
                per_output(y),
                per_output(outputs),
                per_output(sample_weight),
            )
            for identifier, loss_weight, target, output, weight in zip(*columns, strict=True):
                if identifier is not None:
                    values = tf.cast(keras_compat.unreduced_loss(identifier)(target, output, weight), "float32")
                    mean = tf.math.divide_no_nan(tf.reduce_sum(values), tf.cast(tf.size(values), "float32"))
                    terms.append(mean * (1.0 if loss_weight is None else loss_weight))
            loss = tf.add_n(terms) * share
            scaled = keras_compat.scale_loss(model.optimizer, loss)
        return loss, tape.gradient(scaled, self._variables)


def _for_each_output(model: Any, outputs: Any, value: Any) -> list[Any]:
    """Returns a list with the value for each of the model's outputs.

    Keras accepts losses, weights and targets as one value for all outputs, as a list, or as a dict by name.
    """
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return [value.get(name) for name in (sorted(outputs) if isinstance(outputs, dict) else model.output_names)]
    return [value] * len(tf.nest.flatten(outputs))
