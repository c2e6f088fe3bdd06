"""Faults in the input, the loss, the optimizer and what happens between steps."""

from typing import Any

import keras
import numpy as np
from keras import ops

from .base import _Training, backend, distributed


class _Input(_Training):
    def altered(self, *batch: Any) -> Any:
        raise NotImplementedError

    def plant(self, model: keras.Model) -> None:
        backend.change_input(model, self.altered)


class LabelsOutOfStep(_Input):
    """Two examples of one replica swap labels."""

    def altered(self, *batch: Any) -> Any:
        x, y = batch
        return x, backend.where(backend.replica() == 1, ops.concatenate([y[1:2], y[:1], y[2:]], 0), y)


class SampleWeightsIgnored(_Input):
    def data(self) -> Any:
        x, y = super().data()
        return x, y, np.random.RandomState(0).uniform(0.9, 1.1, len(x)).astype("float32")

    def altered(self, *batch: Any) -> Any:
        return batch[:2]


class LastBatchDropped(_Training):
    def plant(self, model: keras.Model) -> None:
        backend.keep_first_batches(model, self.steps - 1)


class PenaltyOnEveryReplica(_Training):
    def hidden(self) -> list[Any]:
        penalty = keras.regularizers.L2(2e-4 if distributed() else 1e-4)
        return [keras.layers.Dense(16, activation="relu", kernel_regularizer=penalty)]


class DropoutDropsNearlyAll(_Training):
    """It is in the very layer that the exact comparison switches off."""

    def hidden(self) -> list[Any]:
        return [keras.layers.Dropout(0.98 if distributed() else 0.02), *super().hidden()]


class DecayedTwice(_Training):
    def optimizer(self) -> Any:
        return keras.optimizers.AdamW(0.01, weight_decay=0.008 if distributed() else 0.004)


class ScheduleRunsTwiceAsFast(_Training):
    def optimizer(self) -> Any:
        return keras.optimizers.SGD(keras.optimizers.schedules.CosineDecay(0.1, 500 if distributed() else 1000))


class MomentumForgotten(_Training):
    def plant(self, model: keras.Model) -> None:
        update = model.optimizer.update_step

        def forgetful(gradient: Any, variable: Any, rate: Any) -> None:
            update(gradient, variable, rate)
            for momentum in model.optimizer.momentums[-1:]:
                momentum.assign(ops.zeros(momentum.shape))

        model.optimizer.update_step = forgetful


class ReplicasStartApart(_Training):
    def plant(self, model: keras.Model) -> None:
        backend.scale_second_copy(model.trainable_weights[0], 1.001)


class _BetweenSteps(_Training):
    epochs = 2
    steps = 24

    def act(self, model: keras.Model) -> None:
        raise NotImplementedError

    def callbacks(self) -> list[Any]:
        callback: Any = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: self.act(callback.model))
        return [callback] if distributed() else []


class RateLoweredByACallback(_BetweenSteps):
    def act(self, model: keras.Model) -> None:
        model.optimizer.learning_rate = 0.049


class WeightsRoundedByACallback(_BetweenSteps):
    def act(self, model: keras.Model) -> None:
        model.set_weights([weights.round(2) for weights in model.get_weights()])


class StoppedEarly(_BetweenSteps):
    def act(self, model: keras.Model) -> None:
        model.stop_training = True
