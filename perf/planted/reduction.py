"""Faults in the all-reduce of gradients."""

from typing import Any

import keras
import numpy as np
from keras import ops

from .base import _Chaotic, _Masked, _Training, backend


class _Tampered(_Training):
    def sent(self, gradient: Any, index: int) -> Any:
        """What a replica puts in for one variable."""
        return gradient

    def received(self, total: Any, own: Any, index: int) -> Any:
        """What it gets back."""
        return total

    def step(self) -> Any:
        return ops.cast(self.trained.optimizer.iterations, "int32") + 1

    def plant(self, model: keras.Model) -> None:
        self.trained = model
        backend.change_all_reduce(model, self.sent, self.received)


class _Scaled(_Tampered):
    factor = 1.01

    def sent(self, gradient: Any, index: int) -> Any:
        return gradient * self.factor


class OnePercent(_Scaled):
    pass


class TenthOfAPercent(_Scaled):
    factor = 1.001


class Summed(_Scaled):
    factor = 2.0


class AveragedTwice(_Scaled):
    factor = 0.5


class SummedUnderAdam(Summed):
    def optimizer(self) -> Any:
        return keras.optimizers.Adam()


class OnePercentBehindDropout(_Scaled):
    def hidden(self) -> list[Any]:
        return [*super().hidden(), keras.layers.Dropout(0.3)]


class OnePercentBehindBatchNorm(_Scaled):
    """Its moving statistics stand still, since Keras's own fault in those would give it away."""

    def hidden(self) -> list[Any]:
        return [*super().hidden(), keras.layers.BatchNormalization(momentum=1.0)]


class OnePercentBehindAMask(_Scaled, _Masked):
    pass


class OnePercentInChaos(_Scaled, _Chaotic):
    pass


class TwoPercentInBfloat16(_Scaled):
    strategies = ["mirrored-2+bf16"]
    factor = 1.02


class OnePercentInFloat16(_Scaled):
    strategies = ["mirrored-2+fp16"]

    def optimizer(self) -> Any:
        return keras.mixed_precision.LossScaleOptimizer(super().optimizer(), initial_scale=16.0)


class OneVariableNotReduced(_Tampered):
    def received(self, total: Any, own: Any, index: int) -> Any:
        return 2 * own if index == 3 else total


class ShardDropped(_Tampered):
    strategies = ["mirrored-4"]

    def sent(self, gradient: Any, index: int) -> Any:
        return gradient * backend.where(backend.replica() == 3, 0.0, 4 / 3)


class ShardDoubled(_Tampered):
    strategies = ["mirrored-4"]

    def sent(self, gradient: Any, index: int) -> Any:
        return gradient * backend.where(backend.replica() == 0, 8 / 5, 4 / 5)


class StaleReplica(_Tampered):
    """It misses one update, and never catches up."""

    def received(self, total: Any, own: Any, index: int) -> Any:
        return total * backend.where((backend.replica() == 1) & (self.step() == 20), 0.0, 1.0)


class StaleWorker(StaleReplica):
    strategies = [backend.TWO_WORKERS]

    def received(self, total: Any, own: Any, index: int) -> Any:
        """Only the last step, after which the first worker cannot notice."""
        return total * backend.where((backend.replica() == 1) & (self.step() == self.steps), 0.0, 1.0)


class StaleGradient(_Tampered):
    """One replica sends its gradient a step late."""

    def plant(self, model: keras.Model) -> None:
        self.delayed = [backend.delay_line(tuple(weight.shape)) for weight in model.trainable_weights]
        super().plant(model)

    def sent(self, gradient: Any, index: int) -> Any:
        earlier = self.delayed[index](gradient)
        return backend.where((backend.replica() == 1) & (self.step() > 1), earlier, gradient)


class StartsLate(_Tampered):
    def sent(self, gradient: Any, index: int) -> Any:
        return gradient * backend.where(self.step() > 42, 1.02, 1.0)


class OneBadStep(_Tampered):
    """In one bias, at a step that is not sampled."""

    def sent(self, gradient: Any, index: int) -> Any:
        return gradient * backend.where(self.step() == 25, 3.0, 1.0) if index == 1 else gradient


class EveryTenthStepLost(_Tampered):
    def sent(self, gradient: Any, index: int) -> Any:
        return gradient * backend.where(self.step() % 10 == 0, 0.0, 1.0)


class SentInBfloat16(_Tampered):
    def sent(self, gradient: Any, index: int) -> Any:
        return backend.rounded_to_bfloat16(gradient)


class SmallValuesLost(_Tampered):
    def sent(self, gradient: Any, index: int) -> Any:
        return backend.where(ops.abs(gradient) < 2e-4, 0.0, gradient)


class LastElementLost(_Tampered):
    """As from a chunk size that is off by one."""

    def received(self, total: Any, own: Any, index: int) -> Any:
        kept = np.ones(total.shape, "float32")
        kept.flat[-1] = index != 4
        return total * kept


class Transposed(_Tampered):
    def received(self, total: Any, own: Any, index: int) -> Any:
        return ops.transpose(total) if index == 2 else total


class ClippedOnEachReplica(_Tampered):
    def sent(self, gradient: Any, index: int) -> Any:
        return gradient * 0.5 / ops.maximum(ops.sqrt(ops.sum(gradient * gradient)), 0.5)


class NotFiniteOnce(_Tampered):
    def sent(self, gradient: Any, index: int) -> Any:
        return gradient * backend.where(self.step() == 30, np.nan, 1.0)
