"""Faults in what only JAX does: sharding weights, keeping layers in step over a batch, and feeding processes."""

from typing import Any

import jax
import keras
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec
from keras import ops

from . import _jax, reduction, training
from .base import _Training


def _place(variable: Any, *axes: str | None) -> None:
    """Moves a variable, and makes Keras keep it there. Without axes, every device holds all of it."""
    variable._layout = NamedSharding(_jax.mesh(), PartitionSpec(*axes))
    variable.assign(np.array(variable.value))


class _Sharded(_Training):
    """Its faults leave every number right. The default layout splits the last axis of both hidden kernels."""

    strategies = ["sharded-2x2"]

    def optimizer(self) -> Any:
        return keras.optimizers.Adam(0.01)

    def misplace(self, kernel: Any, slots: list[Any]) -> None:
        raise NotImplementedError

    def plant(self, model: keras.Model) -> None:
        model.optimizer.build(model.trainable_weights)
        kernel = model.layers[1].kernel
        self.misplace(kernel, [each for each in model.optimizer.variables if each.shape == kernel.shape])


class WeightNotSharded(_Sharded):
    def misplace(self, kernel: Any, slots: list[Any]) -> None:
        _place(kernel)


class WeightSplitByRows(_Sharded):
    def misplace(self, kernel: Any, slots: list[Any]) -> None:
        _place(kernel, "model", None)


class WeightSplitOverTheBatchAxis(_Sharded):
    """Each device holds a shard of the right shape."""

    def misplace(self, kernel: Any, slots: list[Any]) -> None:
        _place(kernel, None, "batch")


class OneSlotNotSharded(_Sharded):
    strategies = ["sharded-1x2"]

    def misplace(self, kernel: Any, slots: list[Any]) -> None:
        _place(slots[-1])


class SlotsSplitByRows(_Sharded):
    def misplace(self, kernel: Any, slots: list[Any]) -> None:
        for slot in slots:
            _place(slot, "model", None)


class ShardingLostByACallback(training._BetweenSteps):
    strategies = ["sharded-2x2"]

    def act(self, model: keras.Model) -> None:
        _place(model.layers[1].kernel)
        model.make_train_function(force=True)


class OnePercentWhenSharded(reduction._Scaled):
    strategies = ["sharded-2x2"]


class OnePercentInOneShardOfAKernel(reduction._Tampered):
    strategies = ["sharded-1x2"]

    def received(self, total: Any, own: Any, index: int) -> Any:
        return total.at[:, total.shape[1] // 2 :].multiply(1.01) if index == 2 else total


class ShardsOfAGradientSwapped(reduction._Tampered):
    strategies = ["sharded-2x2"]

    def received(self, total: Any, own: Any, index: int) -> Any:
        return ops.roll(total, total.shape[1] // 2, axis=1) if index == 2 else total


class _Normalized(_Training):
    def hidden(self) -> list[Any]:
        return [*super().hidden(), keras.layers.BatchNormalization(momentum=0.9)]


class BatchStatisticsOfOneShard(_Normalized):
    def plant(self, model: keras.Model) -> None:
        layer = model.layers[-2]
        moments = layer._moments
        layer._moments = lambda inputs, mask: moments(inputs[: _jax.part_size(inputs)], mask)


class MovingMeanOfOneShard(_Normalized):
    """Every gradient is right, since training does not read the moving mean."""

    def plant(self, model: keras.Model) -> None:
        layer = model.layers[-2]
        call = layer.call

        def tampered(inputs: Any, training: Any = None, mask: Any = None) -> Any:
            before, outputs = layer.moving_mean.value, call(inputs, training=training, mask=mask)
            if training:
                mean = inputs[: _jax.part_size(inputs)].mean(0)
                layer.moving_mean.assign(layer.momentum * before + (1 - layer.momentum) * mean)
            return outputs

        layer.call = tampered


class _Dropped(_Training):
    def hidden(self) -> list[Any]:
        return [*super().hidden(), keras.layers.Dropout(0.3)]

    def mask(self, layer: Any, ones: Any) -> Any:
        raise NotImplementedError

    def plant(self, model: keras.Model) -> None:
        layer = model.layers[-2]
        layer.call = lambda x, training=False: x * self.mask(layer, ops.ones_like(x)) if training else x


class SameDropoutMaskOnEveryShard(_Dropped):
    def mask(self, layer: Any, ones: Any) -> Any:
        first = keras.random.dropout(ones, layer.rate, seed=layer.seed_generator)[: _jax.part_size(ones)]
        return ops.tile(first, (len(ones) // len(first), 1))


class SameDropoutMaskAtEveryStep(_Dropped):
    def mask(self, layer: Any, ones: Any) -> Any:
        return keras.random.dropout(ones, layer.rate, seed=layer.seed_generator.state.value)


class OnePercentBetweenWorkers(reduction._Scaled):
    strategies = [_jax.TWO_WORKERS]


class WorkersStartApart(training.ReplicasStartApart):
    strategies = [_jax.TWO_WORKERS]


class WorkerReadsAnothersPart(_Training):
    strategies = [_jax.TWO_WORKERS]

    def plant(self, model: keras.Model) -> None:
        _jax.change_arrays(model, lambda array, _: multihost_utils.broadcast_one_to_all(array))


class WorkerIsABatchAhead(_Training):
    strategies = [_jax.TWO_WORKERS]

    def plant(self, model: keras.Model) -> None:
        _jax.change_arrays(model, lambda array, size: np.roll(array, -size * jax.process_index(), axis=0))
