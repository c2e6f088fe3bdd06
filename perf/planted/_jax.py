"""How faults get into a training on JAX, where one program takes the whole batch and the compiler divides the work.

Code that is to run on each replica by itself goes through `shard_map`. `_tensorflow` has the same functions.
"""

import functools
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import keras
import numpy as np
from jax.experimental import io_callback
from jax.sharding import Mesh, PartitionSpec

TWO_WORKERS = "multiworker-2"

where = jnp.where

_BATCH_AXIS = "batch"
_SPLIT, _WHOLE = PartitionSpec(_BATCH_AXIS), PartitionSpec()


def mesh() -> Any:
    asked = keras.distribution.distribution().device_mesh
    return Mesh(np.reshape(jax.devices()[: asked.devices.size], asked.shape), asked.axis_names)


def replicas() -> int:
    """The number of devices, which for a mesh includes those that share a part of the batch."""
    return int(mesh().size) if keras.distribution.distribution() else 1


def part_size(batch: Any) -> int:
    """How many of the examples in this array each replica holds."""
    return int(len(batch) // mesh().shape[_BATCH_AXIS])


def replica() -> Any:
    """The index of the replica that runs the calling code."""
    return jax.lax.axis_index(_BATCH_AXIS)


def _on_each_replica(function: Callable[..., Any], result: Any) -> Any:
    """JAX's check is off, so that a result which is said to be the same on all devices may differ between them."""
    if hasattr(jax, "shard_map"):
        return jax.shard_map(function, mesh=mesh(), in_specs=_SPLIT, out_specs=result, check_vma=False)
    from jax.experimental.shard_map import shard_map

    return shard_map(function, mesh(), _SPLIT, result, check_rep=False)


def rounded_to_bfloat16(array: Any) -> Any:
    """XLA may leave out a pair of casts."""
    return jax.lax.reduce_precision(array, exponent_bits=8, mantissa_bits=7)


def delay_line(shape: tuple[int, ...]) -> Callable[[Any], Any]:
    """Returns a function that gives each replica the array that it passed a step before."""
    kept = [np.zeros(shape, "float32") for _ in range(replicas())]

    def swap(index: Any, array: Any) -> Any:
        earlier, kept[int(index)] = kept[int(index)], np.array(array)
        return earlier

    return lambda array: io_callback(swap, jax.ShapeDtypeStruct(shape, "float32"), replica(), array)


def change_all_reduce(model: keras.Model, sent: Callable[..., Any], received: Callable[..., Any]) -> None:
    """Passes each replica's gradients through `sent`, and their sums through `received`.

    A replica's gradient is that of its own examples' losses, in a pass over the whole batch. So Dropout, batch
    statistics and masks stay as on one device, and the sum is the right gradient unless it is tampered with.
    """
    step = model.train_step

    def all_reduce(stacked: list[Any]) -> list[Any]:
        own = [each[0] for each in stacked]
        totals = jax.lax.psum([sent(gradient, index) for index, gradient in enumerate(own)], _BATCH_AXIS)
        return [received(total, own[index], index) for index, total in enumerate(totals)]

    def tampered(state: Any, batch: Any) -> Any:
        trainable, fixed, slots, metrics = state
        x, y = batch

        def gradients_of(shares: Any) -> Any:
            gradients = jax.grad(model.compute_loss_and_updates, has_aux=True)
            return gradients(trainable, fixed, metrics, x, y, shares, training=True, optimizer_variables=slots)[0]

        size, optimizer = part_size(x), model.optimizer
        stacked = jax.vmap(gradients_of)(jnp.eye(len(x) // size).repeat(size, axis=1))
        with keras.StatelessScope(list(zip(optimizer.variables, slots, strict=True))):
            totals = _on_each_replica(all_reduce, _WHOLE)(stacked)
        apply = optimizer.stateless_apply
        with mock.patch.dict(vars(optimizer), stateless_apply=lambda slots, _, weights: apply(slots, totals, weights)):
            return step(state, batch)

    model.train_step = tampered


def change_input(model: keras.Model, altered: Callable[..., Any]) -> None:
    """Passes each replica's part of a training batch through `altered`."""
    step = model.train_step
    model.train_step = lambda state, batch: step(state, _on_each_replica(altered, _SPLIT)(*batch))


def change_predictions(model: keras.Model, altered: Callable[[Any], Any]) -> None:
    """Passes each replica's predictions through `altered`."""
    step = model.predict_step

    def tampered(state: Any, batch: Any) -> Any:
        predictions, fixed = step(state, batch)
        return _on_each_replica(altered, _SPLIT)(predictions), fixed

    model.predict_step = tampered


def change_arrays(model: keras.Model, altered: Callable[[Any, int], Any]) -> None:
    """Passes the inputs and the targets that this process gives to fit() through `altered`, with the batch size."""
    fit = model.fit

    @functools.wraps(fit)
    def tampered(x: Any, y: Any, batch_size: int, **options: Any) -> Any:
        return fit(altered(x, batch_size), altered(y, batch_size), batch_size, **options)

    model.fit = tampered


def keep_first_batches(model: keras.Model, count: int) -> None:
    change_arrays(model, lambda array, batch_size: array[: count * batch_size])


def track_loss_of_first_replica(model: keras.Model) -> None:
    update = model._update_metrics_variables

    def tampered(metrics: Any, loss: Any, x: Any, y: Any, predictions: Any, weights: Any) -> Any:
        losses = keras.losses.get(model.loss)(y, predictions)
        return update(metrics, losses[: part_size(losses)].mean(), x, y, predictions, weights)

    model._update_metrics_variables = tampered


def scale_second_copy(weight: Any, factor: float) -> None:
    value = weight.value
    copies = [each.data * (factor if each.device == jax.devices()[1] else 1) for each in value.addressable_shards]
    weight.assign(jax.make_array_from_single_device_arrays(value.shape, value.sharding, copies))
