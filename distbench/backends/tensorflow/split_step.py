"""Makes one device take each batch in the parts that replicas would get.

A masked loss divides by each part's own count of valid targets, and a loss or metric may couple a batch's
examples in other ways. Replicas then differ from one device by design, but not from a device that splits each batch.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import tensorflow as tf

from distbench.backends import keras_compat
from distbench.backends.arrays import leaves, map_arrays
from distbench.backends.tensorflow.variables import numeric_variable
from distbench.core.errors import Skip

# Taking every example twice doubles the gradient of a summed loss, and leaves that of a mean as it is. If the
# gradient's norm grows by more than this factor, the loss is taken to be a sum.
_SUM_RATIO = 1.5

_OptimizerCalls = list[tuple[Any, list[tuple[Any, Any]]]]
"""The intercepted calls of optimizers. Each has the optimizer, and its pairs of gradient and variable."""


def _batch_size(batch: Any) -> int:
    return int(leaves(batch)[0].shape[0])


def parts_of(batch: Any, replicas: int) -> list[Any]:
    """Splits a batch as tf.distribute does: into parts of equal size, rounded up, until the batch is used up."""
    size = math.ceil(_batch_size(batch) / replicas)
    return [map_arrays(lambda array: array[at : at + size], batch) for at in range(0, _batch_size(batch), size)]  # noqa: B023


def split_keras_steps(model: Any, replicas: int, *, training: bool) -> None:
    """Makes the model's test step, and its train step if `training` is set, take each batch in parts.

    Only the splitting runs eagerly; the steps are still traced. Keras's metrics add the parts up, as they do for
    replicas.
    """
    if any(getattr(layer, "synchronized", False) for layer in keras_compat.layers(model)):
        raise Skip("a synchronized layer must see the whole batch")
    test_step = model.test_step
    test_parts = tf.function(lambda parts: [test_step(part) for part in parts][-1])
    vars(model)["test_step"] = lambda batch: test_parts(parts_of(batch, replicas))
    if training:
        vars(model)["train_step"] = SplitStep(model, model.train_step, replicas, add_figures=False)
    model.jit_compile = False
    model.run_eagerly = True


class SplitStep:
    """Runs a training step on each part of a batch, and then applies the gradients of all parts in one update.

    If the loss is a mean, each part is weighted by its size. So a strategy that gives a short part a full share still
    shows as different. With `add_figures` the parts' figures are combined with the same weights. Otherwise those of the
    last part are returned, which suits Keras's metrics because they accumulate.
    """

    def __init__(self, model: Any, step: Callable[[Any], Any], replicas: int, *, add_figures: bool) -> None:
        self._model = model
        self._step = step
        self._replicas = replicas
        self._add_figures = add_figures
        self._is_sum: bool | None = None
        self._traced = tf.function(self._step_in_parts)

    def __call__(self, batch: Any) -> Any:
        if self._is_sum is None:
            self._is_sum = self._loss_is_a_sum(batch)
        return self._traced(parts_of(batch, self._replicas))

    def _loss_is_a_sum(self, batch: Any) -> bool:
        """Whether the step sums its loss over the examples. The model's weights are restored afterwards."""
        weights = filter(None, map(numeric_variable, self._model.trainable_weights + self._model.non_trainable_weights))
        saved = [(variable, next(variable.read_replicas())) for variable in weights]
        norms = []
        for copies in (1, 2):
            with self._intercept_optimizers() as applied:
                self._step(map_arrays(functools.partial(_repeated, copies), batch))
            norms.append(float(tf.linalg.global_norm([grad for _, pairs in applied for grad, _ in pairs])))
        for variable, value in saved:
            variable.assign(value)
        self._model.reset_metrics()
        return norms[1] > _SUM_RATIO * norms[0]

    def _step_in_parts(self, parts: Sequence[Any]) -> Any:
        shares = [1.0 if self._is_sum else _batch_size(part) / sum(map(_batch_size, parts)) for part in parts]
        figures, calls = [], []
        for part in parts:
            with self._intercept_optimizers() as applied:
                figures.append(self._step(part))
            calls.append(applied)
        for same_call in zip(*calls, strict=True):
            optimizer, pairs = same_call[0]
            gradients = zip(*([gradient for gradient, _ in each] for _, each in same_call), strict=True)
            added = [_weighted_sum(each, shares) for each in gradients]
            optimizer.apply_gradients(zip(added, [variable for _, variable in pairs], strict=True))
        if not self._add_figures:
            return figures[-1]
        return {name: _weighted_sum([each[name] for each in figures], shares) for name in figures[0] or {}}

    @contextlib.contextmanager
    def _intercept_optimizers(self) -> Iterator[_OptimizerCalls]:
        """Inside this context, the model's optimizers record their gradients and do not apply them."""
        applied: _OptimizerCalls = []

        def record_apply_gradients(optimizer: Any, pairs: Any, *args: Any, **kwargs: Any) -> None:
            applied.append((optimizer, [(grad, variable) for grad, variable in pairs if grad is not None]))

        def record_apply(optimizer: Any, gradients: Any, variables: Any = None) -> None:
            record_apply_gradients(optimizer, zip(gradients, variables or self._model.trainable_weights, strict=True))

        def refuse(*args: Any, **kwargs: Any) -> None:
            raise Skip("the step exchanges values between replicas, so it means to see the whole batch")

        optimizers = keras_compat.optimizers(self._model)
        for each in optimizers:
            vars(each).update(
                apply_gradients=functools.partial(record_apply_gradients, each),
                apply=functools.partial(record_apply, each),
            )
        try:
            context = type(tf.distribute.get_replica_context())
            with mock.patch.multiple(context, all_reduce=refuse, all_gather=refuse):
                yield applied
        finally:
            for each in optimizers:
                del vars(each)["apply_gradients"], vars(each)["apply"]


def _repeated(copies: int, array: Any) -> Any:
    return tf.concat([array] * copies, 0)


def _weighted_sum(values: Sequence[Any], shares: Sequence[float]) -> Any:
    if isinstance(values[0], tf.IndexedSlices):
        rows = tf.concat([each.values * share for each, share in zip(values, shares, strict=True)], 0)
        return tf.IndexedSlices(rows, tf.concat([each.indices for each in values], 0), values[0].dense_shape)
    return tf.add_n([each * share for each, share in zip(values, shares, strict=True)])
