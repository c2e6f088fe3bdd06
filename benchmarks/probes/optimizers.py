"""Each of Keras's optimizers, and the options that they share."""

from typing import Any

import keras
import numpy as np

from .base import _Probe, blobs, needs

optimizers = keras.optimizers


class Nesterov(_Probe):
    features = ["nesterov", "weight_decay"]

    def optimizer(self) -> Any:
        return optimizers.SGD(0.05, momentum=0.9, nesterov=True, weight_decay=0.01)


class CenteredRMSprop(_Probe):
    features = ["RMSprop"]

    def optimizer(self) -> Any:
        return optimizers.RMSprop(0.005, momentum=0.5, centered=True)


class AdamW(_Probe):
    features = ["AdamW", "amsgrad"]
    strategies = ["mirrored-2", "single+accumulate", "single+resume"]

    def optimizer(self) -> Any:
        return optimizers.AdamW(0.01, weight_decay=0.1, amsgrad=True)


class _Named(_Probe):
    """Trains with the optimizer that has the class's name."""

    rate = 0.01

    def optimizer(self) -> Any:
        return needs(optimizers, type(self).__name__)(self.rate)


class Adadelta(_Named):
    features = ["Adadelta"]
    rate = 5.0


class Adafactor(_Named):
    features = ["Adafactor"]


class Adagrad(_Named):
    features = ["Adagrad"]
    rate = 0.1


class Adamax(_Named):
    features = ["Adamax"]


class Ftrl(_Named):
    features = ["Ftrl"]
    rate = 0.1


class Lamb(_Named):
    features = ["Lamb"]


class Lion(_Named):
    features = ["Lion"]


class Nadam(_Named):
    features = ["Nadam"]


class ClipValue(_Probe):
    features = ["clipvalue", "gradient clipping"]

    def optimizer(self) -> Any:
        return optimizers.SGD(1.0, clipvalue=0.01)


class ClipNorm(_Probe):
    features = ["clipnorm", "gradient clipping"]
    strategies = ["mirrored-2", "single+accumulate"]

    def optimizer(self) -> Any:
        return optimizers.SGD(1.0, clipnorm=0.01)


class GlobalClipNorm(_Probe):
    features = ["global_clipnorm", "gradient clipping"]
    tier = "quick"

    def optimizer(self) -> Any:
        return optimizers.SGD(1.0, global_clipnorm=0.01)


class MovingAverage(_Probe):
    features = ["use_ema"]
    strategies = ["mirrored-2", "single+accumulate", "single+reload"]

    def optimizer(self) -> Any:
        return optimizers.SGD(0.1, use_ema=True, ema_momentum=0.8, ema_overwrite_frequency=5)


class Schedule(_Probe):
    features = ["LearningRateSchedule", "CosineDecay"]
    tier = "quick"

    def optimizer(self) -> Any:
        return optimizers.SGD(optimizers.schedules.CosineDecay(0.2, decay_steps=40), weight_decay=0.05)


class Accumulation(_Probe):
    features = ["gradient_accumulation_steps"]
    tier = "quick"

    def optimizer(self) -> Any:
        needs(optimizers.SGD(), "gradient_accumulation_steps")
        return optimizers.SGD(0.1, gradient_accumulation_steps=2)


class Overflow(_Probe):
    """One example overflows float16's gradients, in the last replica's part of a batch. That step is to be skipped."""

    features = ["LossScaleOptimizer", "mixed_float16"]
    tier = "quick"
    fit_options = {"shuffle": False}

    def hidden(self) -> list[Any]:
        return [keras.layers.Dense(16, dtype="mixed_float16")]

    def optimizer(self) -> Any:
        return keras.mixed_precision.LossScaleOptimizer(optimizers.SGD(0.05), initial_scale=128.0)

    def data(self) -> Any:
        x, y = blobs(self.train_examples, seed=0)
        weights = np.ones(len(x), "float32")
        weights[3 * self.batch_size - 1] = 1e7
        return x, y, weights
